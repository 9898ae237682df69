//! The thresholds of every heuristic. None affects correctness: they trade the speed of the generated code against its
//! size and against compile time.

/// The thresholds. A cost or a size is an estimate of a number of machine instructions.
pub(crate) struct Tuning {
    // Analyses.
    /// The maximum number of subclasses of one class that class hierarchy analysis enumerates.
    pub max_subclass_count: usize,
    /// Only loops with fewer levels of inner loops than this are optimised, which keeps deep nests linear.
    pub max_loop_height: usize,
    /// The maximum number of casts and offsets that one query about a pointer looks through.
    pub max_pointer_lookup_depth: usize,
    /// The maximum number of casts that are stripped from a pointer, which keeps a long chain of casts linear.
    pub max_cast_lookup_depth: usize,

    // The pass manager.
    /// How often one bottom-up traversal may visit a function, as long as calls become direct.
    pub bottom_up_max_rounds: usize,
    /// The maximum number of iterations of the simplification pipeline.
    pub simplification_max_iterations: usize,

    // Inlining.
    /// A callee of at most this size is no larger than its call, so it is inlined even in a cold block.
    pub inline_always_threshold: u32,
    /// The maximum size of a callee at an ordinary call site.
    pub inline_default_threshold: u32,
    /// The maximum size of a callee in a loop, or with an argument that enables devirtualisation.
    pub inline_hot_threshold: u32,
    /// The maximum size of a callee that has one call, and so is deleted after inlining.
    pub inline_single_call_threshold: u32,
    /// How often one instruction may be inlined by that rule, which keeps long call chains linear.
    pub inline_max_single_call_depth: u8,
    /// The bytes of stack slots that a caller may gain. Inlined stack slots are not shared.
    pub inline_max_frame_growth: u64,
    /// This many instructions and edge arguments count as one unit of size, even if they generate no code.
    pub inline_nodes_per_size_unit: usize,
    /// The size that inlining may add to any caller, on top of twice its own size.
    pub inline_base_budget: u32,
    /// The bytes of stack slots that a recursive caller may gain.
    pub inline_max_recursive_frame_growth: u64,
    /// The maximum number of inlined calls that a debug location records.
    pub inline_max_debug_frame_count: usize,

    // Scalar optimisations.
    /// The maximum number of fields that one `copy` or `zero` is split into.
    pub sroa_max_field_count: usize,
    /// The maximum number of traversals in one run of `simplify`.
    pub simplify_max_iterations: usize,
    /// The maximum nesting of `and`, `or` and `not` through which a branch condition is decomposed.
    pub simplify_max_condition_depth: usize,
    /// The maximum number of traversals that remove trivial block parameters in one CFG simplification.
    pub cfg_max_param_iterations: usize,
    /// An empty block is not bypassed if its parameter count times its argument count exceeds this.
    pub cfg_max_substitution_cost: usize,
    /// The maximum number of available values that are tracked, which bounds the work per instruction.
    pub load_elimination_max_facts: usize,
    /// The maximum number of later stores that each store is compared with.
    pub dse_max_pending_stores: usize,
    /// Each iteration resolves one more level of loops. The solver gives up after this many.
    pub sccp_max_iterations: usize,
    /// The maximum cost of one path that jump threading duplicates.
    pub threading_max_path_cost: u32,
    /// The maximum number of blocks in one such path.
    pub threading_max_path_length: usize,
    /// The cost that jump threading may add to any function, on top of a quarter of its node count.
    pub threading_base_budget: u32,
    /// The maximum number of branches on a threaded path that remain conditional.
    pub threading_max_unresolved_branch_count: u32,
    /// The maximum cost of a `switch` that is exempt from the path's limit, since threading removes the `switch`.
    pub threading_max_exempt_switch_cost: usize,
    /// The maximum cost of both arms and their selects, which is well below that of a misprediction.
    pub if_conversion_max_cost: u32,
    /// The cost of a `select` of integers or pointers.
    pub integer_select_cost: u32,
    /// The cost of a `select` of floats, for which x86-64 has no conditional move.
    pub float_select_cost: u32,

    // Loop optimisations.
    /// The maximum cost of a loop header that rotation duplicates.
    pub rotation_max_header_cost: u32,
    /// No load is hoisted out of a loop with more writes than this, which bounds the alias queries.
    pub licm_max_write_count: usize,
    /// The maximum number of memory locations that one loop keeps in registers.
    pub licm_max_promoted_count: usize,
    /// The maximum cost of a latch that is duplicated.
    pub tail_duplication_max_cost: u32,
    /// How many jumps must reach a latch for it to be duplicated.
    pub tail_duplication_predecessor_counts: std::ops::RangeInclusive<usize>,
    /// The maximum cost of a loop that is multiversioned.
    pub predication_max_loop_cost: u32,
    /// The maximum number of such loops in one function.
    pub predication_max_loop_count: usize,
    /// Above this cost, executing every arm takes as long as the mispredictions that it avoids.
    pub predication_max_region_cost: u32,
    /// The maximum number of blocks in a predicated region.
    pub predication_max_block_count: usize,
    /// A predicate with more terms than this is materialised as one `bool`.
    pub predication_max_term_count: usize,
    /// The number of iterations that are profiled before a version of the loop is chosen.
    pub predication_sample_count: u64,
    /// The minimum number of edges from a predicated region to its join block.
    pub predication_min_arm_count: usize,
    /// The maximum number of vptr comparisons in a disjunction that is recognised as one membership test.
    pub predication_max_disjunct_count: usize,
    /// The cost of a branch misprediction, in instructions.
    pub misprediction_cost: u64,

    // Devirtualisation.
    /// With more vptr comparisons than this, the call through the vtable is faster.
    pub devirtualization_max_guard_count: usize,
    /// The maximum number of constants that a called pointer is compared with.
    pub devirtualization_max_candidate_count: usize,
    /// The maximum length of a constant table of callees that becomes a `switch`.
    pub devirtualization_max_table_length: u64,
    /// The maximum cost of a loop that is versioned for each dynamic type of its receiver.
    pub devirtualization_max_loop_cost: u32,
    /// The cost that devirtualisation may add to any function, on top of half its instruction count.
    pub devirtualization_base_budget: u32,
    /// The maximum total cost of the guarded targets of a call site that is probably executed many times.
    pub devirtualization_max_hot_cost: u32,
    /// The maximum total cost of the guarded targets of any other call site.
    pub devirtualization_max_default_cost: u32,
    /// The maximum bytes of stack slots in a guarded target.
    pub devirtualization_max_frame_size: u64,
    /// The maximum number of instructions before a call that are searched for the `ptrmem_ref` that binds its method.
    pub devirtualization_max_binding_distance: usize,
    /// The cost of a `switch` case whose call is not inlined.
    pub devirtualization_case_call_cost: u32,
    /// The cases of a `switch` usually replace the only calls of the table's entries, so their cost is divided by this.
    pub devirtualization_table_cost_divisor: u32,
    /// The cost of a comparison and its branch.
    pub devirtualization_guard_cost: u32,
}

pub(crate) const TUNING: Tuning = Tuning {
    max_subclass_count: 256,
    max_loop_height: 6,
    max_pointer_lookup_depth: 16,
    max_cast_lookup_depth: 8,

    bottom_up_max_rounds: 4,
    simplification_max_iterations: 3,

    inline_always_threshold: 8,
    inline_default_threshold: 20,
    inline_hot_threshold: 100,
    inline_single_call_threshold: 1500,
    inline_max_single_call_depth: 6,
    inline_max_frame_growth: 4096,
    inline_nodes_per_size_unit: 16,
    inline_base_budget: 400,
    inline_max_recursive_frame_growth: 128,
    inline_max_debug_frame_count: 32,

    sroa_max_field_count: 12,
    simplify_max_iterations: 4,
    simplify_max_condition_depth: 3,
    cfg_max_param_iterations: 3,
    cfg_max_substitution_cost: 256,
    load_elimination_max_facts: 32,
    dse_max_pending_stores: 16,
    sccp_max_iterations: 8,
    threading_max_path_cost: 16,
    threading_max_path_length: 16,
    threading_base_budget: 100,
    threading_max_unresolved_branch_count: 2,
    threading_max_exempt_switch_cost: 256,
    if_conversion_max_cost: 8,
    integer_select_cost: 2,
    float_select_cost: 4,

    rotation_max_header_cost: 12,
    licm_max_write_count: 128,
    licm_max_promoted_count: 8,
    tail_duplication_max_cost: 8,
    tail_duplication_predecessor_counts: 3..=32,
    predication_max_loop_cost: 150,
    predication_max_loop_count: 4,
    predication_max_region_cost: 100,
    predication_max_block_count: 32,
    predication_max_term_count: 8,
    predication_sample_count: 1024,
    predication_min_arm_count: 3,
    predication_max_disjunct_count: 16,
    misprediction_cost: 150,

    devirtualization_max_guard_count: 10,
    devirtualization_max_candidate_count: 12,
    devirtualization_max_table_length: 256,
    devirtualization_max_loop_cost: 80,
    devirtualization_base_budget: 1000,
    devirtualization_max_hot_cost: 600,
    devirtualization_max_default_cost: 24,
    devirtualization_max_frame_size: 256,
    devirtualization_max_binding_distance: 64,
    devirtualization_case_call_cost: 4,
    devirtualization_table_cost_divisor: 4,
    devirtualization_guard_cost: 2,
};
