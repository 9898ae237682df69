//! Debug locations: what a debugger is told about an instruction, as opposed to the [`Span`] that diagnostics underline.

use std::num::NonZeroU32;
use std::ops::Index;

use crate::intern::Interner;
use crate::{FuncId, Name, Span};

/// A position in a front end's own source, written `at "file":line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The name of the file.
    pub file: Name,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1.
    pub column: u32,
}

/// A handle to a [`DebugLocationData`] in a module's [`DebugLocations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DebugLocation(NonZeroU32);

/// The source-level scope that contains an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DebugScope {
    /// The outermost scope of the function whose body contains the instruction.
    #[default]
    EnclosingFunction,
    /// The outermost scope of a function that was inlined.
    InlinedFunction(FuncId),
}

/// The contents of a [`DebugLocation`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DebugLocationData {
    /// The position that the front end gave. Without one, the instruction is located by its span in the pmir text.
    pub position: Option<Position>,
    /// The scope that contains the position.
    pub scope: DebugScope,
    /// The call that the scope's function was inlined at. That call may have been inlined in turn.
    pub inlined_at: Option<SourceInfo>,
}

/// Where a node comes from. A pass copies this to each node that it derives from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceInfo {
    /// The text that diagnostics point to.
    pub span: Span,
    /// `None` is equivalent to the default [`DebugLocationData`], which most nodes have.
    pub debug_location: Option<DebugLocation>,
}

impl SourceInfo {
    /// The source information of a node that the compiler synthesised.
    pub const NONE: SourceInfo = SourceInfo { span: Span::NONE, debug_location: None };
}

impl From<Span> for SourceInfo {
    fn from(span: Span) -> Self {
        Self { span, debug_location: None }
    }
}

/// A module's debug locations. Any thread may add one.
#[derive(Default)]
pub struct DebugLocations(Interner<DebugLocationData, DebugLocationData>);

impl DebugLocations {
    /// The handle of `data`, which is added if it is new.
    pub fn intern(&self, data: DebugLocationData) -> DebugLocation {
        DebugLocation(NonZeroU32::MIN.saturating_add(self.0.insert(data, |_| data)))
    }

    /// The location of an instruction that a front end generated for `position`.
    pub fn intern_position(&self, position: Position) -> DebugLocation {
        self.intern(DebugLocationData { position: Some(position), ..Default::default() })
    }

    /// The position that the front end gave for `location`.
    pub fn position(&self, location: Option<DebugLocation>) -> Option<Position> {
        self[location?].position
    }

    /// The location that an instruction of `callee` has after the call at `call_site` is inlined.
    ///
    /// The new call site goes at the outer end of the instruction's chain of inlined calls, so the chain is copied.
    pub fn intern_inlined(
        &self,
        location: Option<DebugLocation>,
        callee: FuncId,
        call_site: SourceInfo,
    ) -> DebugLocation {
        let mut inner_frames = Vec::new();
        let mut outermost = location.map_or_default(|location| self[location]);
        while let Some(call) = outermost.inlined_at {
            inner_frames.push((outermost, call.span));
            outermost = call.debug_location.map_or_default(|location| self[location]);
        }
        let scope = DebugScope::InlinedFunction(callee);
        let mut result = self.intern(DebugLocationData { scope, inlined_at: Some(call_site), ..outermost });
        for (frame, span) in inner_frames.into_iter().rev() {
            let inlined_at = Some(SourceInfo { span, debug_location: Some(result) });
            result = self.intern(DebugLocationData { inlined_at, ..frame });
        }
        result
    }
}

impl Index<DebugLocation> for DebugLocations {
    type Output = DebugLocationData;

    fn index(&self, location: DebugLocation) -> &DebugLocationData {
        self.0.get(location.0.get() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Names;

    #[test]
    fn inlining_twice_keeps_the_position_and_chains_the_call_sites() {
        let locations = DebugLocations::default();
        let position = Position { file: Names::default().intern("leaf.cc"), line: 3, column: 1 };
        let (leaf, middle) = (FuncId::from_u32(0), FuncId::from_u32(1));
        let call_of_leaf = SourceInfo::from(Span { start: 10, end: 20 });
        let call_of_middle = SourceInfo::from(Span { start: 30, end: 40 });

        let in_middle = locations.intern_inlined(Some(locations.intern_position(position)), leaf, call_of_leaf);
        let innermost = locations[locations.intern_inlined(Some(in_middle), middle, call_of_middle)];

        assert_eq!((innermost.position, innermost.scope), (Some(position), DebugScope::InlinedFunction(leaf)));
        let inner_call = innermost.inlined_at.unwrap();
        assert_eq!(inner_call.span, call_of_leaf.span);
        let scope = DebugScope::InlinedFunction(middle);
        let expected = DebugLocationData { position: None, scope, inlined_at: Some(call_of_middle) };
        assert_eq!(locations[inner_call.debug_location.unwrap()], expected);
    }
}
