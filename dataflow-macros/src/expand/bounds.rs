//! Holding the user's types to what the wiring needs, before the runtime's own signatures can complain of them.
//!
//! A failed claim is one error on the guilty tokens. Its verdict has no type, and nor has what passes through that, so
//! no other error follows. `src/glue/claim.rs` says how.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};

use super::{Expander, for_types, hidden, var};
use crate::chains::ChainId;
use crate::graph::{Graph, Input, Node, StreamId};
use crate::syntax::{Call, Extent};
use crate::table::{Kind, Shape};

/// That the type of a value has one of the traits in `dataflow::bounds`.
pub(super) struct Claim {
    bound: &'static str,
    guilty: Extent,
    /// Expressions that only the type checker reads.
    value: TokenStream,
    other: Option<TokenStream>,
}

impl Claim {
    pub fn new(bound: &'static str, guilty: impl Into<Extent>, value: impl ToTokens) -> Self {
        Self { bound, guilty: guilty.into(), value: value.into_token_stream(), other: None }
    }

    /// Gives the trait's parameter, as a value of that type.
    pub fn against(self, other: TokenStream) -> Self {
        Self { other: Some(other), ..self }
    }

    /// Statements that check it, and bind the variable that it is about anew.
    pub fn require(self) -> TokenStream {
        let variable = self.value.clone();
        self.guard(&variable)
    }

    /// Statements that check it, and bind `variable` anew.
    pub fn guard(self, variable: &TokenStream) -> TokenStream {
        let span = self.guilty.start;
        let verdict = verdict([self]);
        code!(span=> #verdict let #variable = verdict.pass(#variable);)
    }
}

/// Statements that leave a `verdict` on `claims`. Only the first that fails is reported.
pub(super) fn verdict(claims: impl IntoIterator<Item = Claim>) -> TokenStream {
    let each = claims.into_iter().enumerate().map(|(index, Claim { bound, guilty, value, other })| {
        let (span, method) = (guilty.start, Ident::new(bound, hidden(guilty.start)));
        // This path is what rustc underlines. With the user's own spans it adds no note about the macro, but may
        // offer a `&`, which would meet a bound such as `Clone` and mean nothing in a job.
        let [start, end] = [guilty.start, guilty.end].map(|span| if other.is_some() { span } else { hidden(span) });
        let (bound, check, other) = (Ident::new(bound, start), Ident::new("check", end), other.iter());
        let path = quote_spanned!(start=> __df::bounds::#bound::#check);
        let typed = code!(span=> claim.of(&#value); #(claim.against(&#other);)* let check = #path; check(&claim););
        let (typed, fresh) = (for_types(span, typed), code!(span=> __df::claim()));
        let claim = if index == 0 { fresh } else { code!(span=> verdict.pass(#fresh)) };
        code!(span=> let claim = #claim; #typed let verdict = claim.#method();)
    });
    each.collect()
}

/// For the type checker, a record of `stream`.
pub(super) fn record_of(stream: StreamId, at: impl Into<Extent>) -> TokenStream {
    let span = at.into().start;
    let kind = var(span, "stream", stream);
    code!(span=> #kind.value())
}

/// A statement that binds `record` to a copy of itself, for one more reader than the one at `second`.
pub(super) fn copy_record(second: Extent) -> TokenStream {
    let span = second.start;
    let verdict = verdict([Claim::new("CloneForReaders", second, code!(span=> record))]);
    code!(span=> #verdict let record = ::core::clone::Clone::clone(verdict.pass(&record));)
}

/// Holds `record`, which the arm at `guilty` gives, to the type that earlier arms gave `stream`.
pub(super) fn same_as_other_arms(stream: StreamId, guilty: Extent) -> TokenStream {
    Claim::new("SameAsArm", guilty, code!(guilty.start=> record)).against(record_of(stream, guilty)).require()
}

/// Holds `value` to the types that the user gave `stream`, and guards `variable` by that.
pub(super) fn as_declared(graph: &Graph, stream: StreamId, value: &TokenStream, variable: &TokenStream) -> TokenStream {
    let claims = graph.streams[stream].types.iter().map(|ty| {
        let guilty = Extent::of(ty);
        Claim::new("DeclaredAs", guilty, value).against(code!(guilty.start=> __df::Kind::<#ty>::new().value()))
    });
    claims.map(|claim| claim.guard(variable)).collect()
}

/// That each input of a `union` has the records of the first.
fn union_claims(input: &Input) -> impl Iterator<Item = Claim> {
    input.edges[1..].iter().map(|edge| {
        let guilty = edge.listed.unwrap_or(edge.read);
        Claim::new("UnionWith", guilty, record_of(edge.stream, guilty))
            .against(record_of(input.edges[0].stream, guilty))
    })
}

/// Checks a union within a loop, whose inputs have each been let into its port by [`fit`].
pub(super) fn united(input: &Input) -> TokenStream {
    let verdict = verdict(union_claims(input));
    code!(input.place.start=> #verdict let record = verdict.pass(record);)
}

/// Lets `record` pass for the type of `kind`, whichever input of a union settled that.
pub(super) fn fit(kind: &Ident) -> TokenStream {
    let span = kind.span();
    let typed = for_types(span, code!(span=> claim.of(&record); claim.against(&#kind.value());));
    code!(span=> let claim = __df::claim(); #typed let record = claim.fit(record);)
}

impl Expander<'_> {
    /// Checks the records that are to enter `chain`, and binds the outlets that they come from anew.
    pub(super) fn admit(&self, chain: ChainId) -> TokenStream {
        let head = &self.graph.nodes[self.chains.chains[chain].head];
        let span = head.span;
        let sides: Vec<Vec<Claim>> = match self.chains.chains[chain].spreads {
            Some(stream) => vec![vec![Claim::new("SendRecord", span, record_of(stream, span))]],
            None => (0..head.inputs.len()).map(|side| edge_claims(head, side)).collect(),
        };
        let admitted = sides.into_iter().enumerate().map(|(side, claims)| {
            let links = self.chains.links.iter().enumerate().filter(|(_, link)| link.to == chain && link.side == side);
            let (verdict, outlets) = (verdict(claims), links.map(|(link, _)| var(span, "outlet", link)));
            code!(span=> #verdict #(let #outlets = verdict.pass(#outlets);)*)
        });
        admitted.collect()
    }
}

/// That `record` is not one that borrows through `#[derive(Borrowed)]`.
pub(super) fn can_be_kept(span: Span, record: &TokenStream) -> Claim {
    Claim::new("CanBeKept", span, code!(span=> *(&(&#record).__probe()).borrower()))
}

/// Whether `node` may hold a record past the batch that it came in.
pub(super) fn keeps_records(node: &Node) -> bool {
    let keeps = |call: &Call| {
        call.each_member().iter().any(|it| it.custom.is_some())
            || matches!(call.operator.kind, Kind::Aggregate(it) if it.keeps_records())
    };
    match node.kind {
        Kind::Aggregate(_) => keeps(node.call()),
        Kind::Window { .. } => {
            node.shape() == Some(Shape::SlidingCount) || node.aggregate.as_deref().is_some_and(keeps)
        }
        kind => kind.is_on_trait() || kind.is_loop_end() || matches!(kind, Kind::Collect | Kind::MapAsync { .. }),
    }
}

/// What the edges into `node` need of the records of one input.
fn edge_claims(node: &Node, side: usize) -> Vec<Claim> {
    let input = &node.inputs[side];
    let of_records = |bound, span| Claim::new(bound, span, record_of(input.edges[0].stream, span));
    let crossing = input.partitioners().next().map_or(node.span, |partitioner| partitioner.word.span());
    let broadcast = input.partitioners().find(|partitioner| partitioner.variant == "Broadcast");
    let mut claims: Vec<Claim> = union_claims(input).collect();
    claims.push(of_records("SendRecord", crossing));
    let kept = record_of(input.edges[0].stream, node.span);
    claims.extend(keeps_records(node).then(|| can_be_kept(node.span, &kept)));
    claims.extend(broadcast.map(|partitioner| of_records("CloneForSubtasks", partitioner.word.span())));
    claims.extend(node.copies_input(side).then(|| of_records("CloneForResults", node.span)));
    claims
}
