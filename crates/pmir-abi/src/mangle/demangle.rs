//! Parses the mangled `<type>` (5.1.5) in a `symbol("…")` attribute, so that its components can be substituted in a
//! longer name.
//!
//! It supports classes, templates with type, integer and pack arguments, and the compound types built from them.

use super::tree::{CompoundConstructor, Mangler, Node, NodeId, NodeIds, Tree};

/// The maximum number of substitution candidates. It bounds the depth of the tree, and so the recursion that writes it.
const MAX_CANDIDATES: usize = 512;
const MAX_DEPTH: u32 = 128;

/// Parses the mangled type `text` into `tree`. The result is an opaque node unless mangling it reproduces `text`.
pub(super) fn parse_mangled_type(tree: &mut Tree, text: &str) -> NodeId {
    let parsed = Demangler { tree, remaining: text, candidates: Vec::new(), depth: 0 }.parse_type();
    let round_trips = |&node_id: &NodeId| {
        let mut mangler = Mangler::new(tree, "");
        mangler.write_type(node_id);
        mangler.out == text
    };
    parsed.filter(round_trips).unwrap_or_else(|| tree.intern_node(Node::Opaque(text.to_owned())))
}

struct Demangler<'a> {
    tree: &'a mut Tree,
    remaining: &'a str,
    candidates: Vec<NodeId>,
    depth: u32,
}

impl<'a> Demangler<'a> {
    fn consume_bytes(&mut self, length: usize) -> Option<&'a str> {
        let consumed;
        (consumed, self.remaining) = self.remaining.split_at_checked(length)?;
        Some(consumed)
    }

    fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.remaining.starts_with(prefix) && self.consume_bytes(prefix.len()).is_some()
    }

    fn consume_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        self.consume_bytes(self.remaining.len() - self.remaining.trim_start_matches(predicate).len())
            .unwrap_or_default()
    }

    fn add_candidate(&mut self, node: Node) -> Option<NodeId> {
        let node_id = self.tree.intern_node(node);
        self.candidates.push(node_id);
        (self.candidates.len() <= MAX_CANDIDATES).then_some(node_id)
    }

    fn parse_literal(&mut self, length: usize) -> Option<NodeId> {
        let text = self.consume_bytes(length)?.to_owned();
        Some(self.tree.intern_node(Node::Fixed(text.into())))
    }

    fn parse_type(&mut self) -> Option<NodeId> {
        self.depth += 1;
        let node_id = if self.depth > MAX_DEPTH { None } else { self.parse_type_production() };
        self.depth -= 1;
        node_id
    }

    fn parse_type_production(&mut self) -> Option<NodeId> {
        let start = self.remaining;
        match start.as_bytes() {
            [b'a'..=b'j' | b'l'..=b'o' | b's' | b't' | b'v'..=b'z', ..] => return self.parse_literal(1),
            [b'D', b'n' | b's' | b'i' | b'u', ..] => return self.parse_literal(2),
            [b'0'..=b'9' | b'S' | b'N', ..] => return self.parse_class_name(),
            [b'L' | b'J', ..] => return self.parse_template_argument(),
            [b'M', ..] => return self.parse_member_pointer_type(),
            _ if self.is_at_function_type() => return self.parse_function_type(Node::Compound),
            [b'P' | b'R' | b'O' | b'C', ..] => _ = self.consume_bytes(1),
            [b'K' | b'V', ..] => _ = self.consume_while(|character| "VK".contains(character)),
            [b'A', ..] => _ = self.consume_bytes(start.find('_')? + 1),
            _ => return None,
        }
        let prefix = start[..start.len() - self.remaining.len()].to_owned();
        let inner = self.parse_type()?;
        self.add_candidate(Node::Compound(prefix.into(), NodeIds::from([inner]), ""))
    }

    /// Parses types up to one of `terminators`, and returns them with the terminator that matched.
    fn parse_type_list(&mut self, terminators: &[&'static str]) -> Option<(NodeIds, &'static str)> {
        let mut children = NodeIds::new();
        loop {
            match terminators.iter().find(|terminator| self.consume_prefix(terminator)) {
                Some(terminator) => return Some((children, terminator)),
                None => children.push(self.parse_type()?),
            }
        }
    }

    /// Returns whether a `<function-type>` follows. Its qualifiers are part of it, and do not form a separate
    /// substitution candidate.
    fn is_at_function_type(&self) -> bool {
        self.remaining.trim_start_matches(['V', 'K']).trim_start_matches("Do").starts_with('F')
    }

    fn parse_function_type(&mut self, node: CompoundConstructor) -> Option<NodeId> {
        let open = self.consume_bytes(self.remaining.find('F')? + 1)?.to_owned();
        let (children, close) = self.parse_type_list(&["E", "RE", "OE"])?;
        self.add_candidate(node(open.into(), children, close))
    }

    fn parse_member_pointer_type(&mut self) -> Option<NodeId> {
        self.consume_prefix("M");
        let class = self.parse_type()?;
        let member =
            if self.is_at_function_type() { self.parse_function_type(Node::Method) } else { self.parse_type() }?;
        self.add_candidate(Node::Compound("M".into(), NodeIds::from([class, member]), ""))
    }

    fn parse_template_argument(&mut self) -> Option<NodeId> {
        let node = if self.consume_bytes(1)? == "J" {
            Node::Argument("J", self.parse_type_list(&["E"])?.0)
        } else {
            let children = [self.parse_type()?, self.parse_literal(self.remaining.find('E')?)?];
            self.consume_prefix("E");
            Node::Argument("L", NodeIds::from(&children[..]))
        };
        Some(self.tree.intern_node(node))
    }

    fn parse_source_name(&mut self) -> Option<&'a str> {
        let length = self.consume_while(|digit| digit.is_ascii_digit()).parse().ok()?;
        self.consume_bytes(length)
    }

    fn parse_unqualified_name(&mut self, scope: Option<NodeId>) -> Option<NodeId> {
        let name = super::tree::mangle_source_name(self.parse_source_name()?);
        let mut tags = Vec::new();
        while self.consume_prefix("B") {
            tags.push(self.parse_source_name()?.to_owned());
        }
        self.add_candidate(Node::Name(scope, name, tags))
    }

    /// Parses the first component of a name, which may be a `<substitution>`.
    fn parse_first_component(&mut self) -> Option<NodeId> {
        match self.remaining.as_bytes() {
            [b'S', b't', ..] => {
                let std = self.parse_literal(2);
                self.parse_unqualified_name(std)
            }
            [b'S', b'a'..=b'z', ..] => self.parse_literal(2),
            [b'S', ..] => {
                let digits = &self.consume_bytes(self.remaining.find('_')?)?[1..];
                self.consume_prefix("_");
                let index = if digits.is_empty() { 0 } else { usize::from(u16::from_str_radix(digits, 36).ok()?) + 1 };
                self.candidates.get(index).copied()
            }
            _ => self.parse_unqualified_name(None),
        }
    }

    fn parse_class_name(&mut self) -> Option<NodeId> {
        let is_nested = self.consume_prefix("N");
        let mut node_id = self.parse_first_component()?;
        loop {
            if self.consume_prefix("I") {
                let (arguments, _) = self.parse_type_list(&["E"])?;
                node_id = self.add_candidate(Node::Instance(node_id, arguments))?;
            }
            if !is_nested || self.consume_prefix("E") {
                return Some(node_id);
            }
            node_id = self.parse_unqualified_name(Some(node_id))?;
        }
    }
}
