//! Calling a user's function.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream};

use super::{for_types, hidden, var};
use crate::graph::{Node, NodeId};
use crate::syntax::Function;

/// What a function sees beside its arguments.
#[derive(Default)]
pub(super) struct Surroundings {
    /// Its state, locals and side outputs, under the user's names.
    pub names: Vec<(Ident, TokenStream)>,
    pub ctx: TokenStream,
    /// Whether either can emit.
    pub emits: bool,
}

impl Surroundings {
    /// Outside any loop, where there is only a variable `subtask`.
    pub fn plain(span: Span) -> Self {
        Self { names: Vec::new(), ctx: code!(span=> &__df::Ctx::plain(subtask)), emits: false }
    }
}

/// A block that calls `function` with `arguments`, on behalf of `node`.
pub(super) fn call(
    node: NodeId,
    function: &Function,
    arguments: &[TokenStream],
    surroundings: &Surroundings,
) -> TokenStream {
    call_giving(node, function, arguments, surroundings, None)
}

/// As [`call`]. If the result must have the type of a variable, naming that puts a mismatch in the user's body.
pub(super) fn call_giving(
    node: NodeId,
    function: &Function,
    arguments: &[TokenStream],
    surroundings: &Surroundings,
    like: Option<&TokenStream>,
) -> TokenStream {
    let span = function.start;
    let (values, closure) = closure(function, arguments, surroundings);
    let typed = like.map(|variable| for_types(span, code!(span=> gives.is(&#variable);)));
    let shared = shared(function, code!(span=> &function));
    code!(span=> {
        let gives = __df::Kind::new();
        #typed
        let arguments = #values;
        let function = __df::function(&arguments, gives, #closure);
        #shared
        __df::call(#node, arguments, function)
    })
}

/// Statements that call `function` with `record` and leave `result`. Its parameter is bound outside it and stays in
/// scope, so the result may borrow from that.
pub(super) fn lend(node: NodeId, function: &Function, surroundings: &Surroundings) -> TokenStream {
    let (span, parameter) = (function.start, &function.parameters[0]);
    let (values, closure) = closure(function, &[], surroundings);
    // The closure holds the record too, so it can be asked to be `Sync` only if the record is.
    let shared = shared(function, code!(span=> (&(&record).__probe()).shared(&function)));
    // Called here and not through `call`, whose signature an error about a borrow would quote.
    code!(span=>
        let arguments = #values;
        let #parameter = record;
        let function = __df::function(&arguments, __df::Kind::new(), #closure);
        #shared
        let blame = __df::Blame(#node);
        let result = function(arguments);
        blame.lift();
    )
}

/// Checks that `closure`, a reference, captures only what threads can share.
fn shared(function: &Function, closure: TokenStream) -> TokenStream {
    // Each check stays open until the end of the job, and so slows the compiler.
    if function.free_variables().is_empty() {
        return TokenStream::new();
    }
    let (span, field) = (function.start, code!(function.end=> closure));
    let field = code!(span=> held.#field);
    for_types(
        span,
        code!(span=> let held = __df::Held { closure: #closure }; let _: &dyn ::core::marker::Sync = #field;),
    )
}

/// A tuple of values, and a closure that takes it and runs the user's body.
fn closure(function: &Function, arguments: &[TokenStream], surroundings: &Surroundings) -> (TokenStream, TokenStream) {
    let span = function.start;
    let named =
        surroundings.names.iter().map(|(name, value)| (code!(span=> #[allow(unused_variables)] let #name), value));
    let parameters =
        function.parameters.iter().zip(arguments).chain(function.ctx.iter().map(|ctx| (ctx, &surroundings.ctx)));
    let (bindings, values): (Vec<_>, Vec<_>) =
        named.chain(parameters.map(|(pattern, value)| (code!(span=> let #pattern), value))).unzip();
    let slots: Vec<Ident> = (0..values.len()).map(|index| var(span, "argument", index)).collect();
    let (body, output) = (&function.body, function.output.iter());
    // From the user's first token to their last, so that an error about the closure underlines theirs.
    let mut block = Group::new(Delimiter::Brace, code!(span=> #(#bindings = #slots;)* #body));
    block.set_span(hidden(function.end));
    // The code after an `emit` is inside the function, and behind a call it would keep all its variables in memory.
    let inline = surroundings.emits.then(|| code!(span=> #[inline(always)]));
    (code!(span=> (#(#values,)*)), code!(span=> #inline |(#(#slots,)*)| #(-> #output)* #block))
}

/// The function of a `map_async`. Its future owns the record and borrows the job's captures and its locals, whichever of those the
/// user's own block asks for.
pub(super) fn future(node: &Node) -> TokenStream {
    let function = &node.call().functions[0];
    let (span, parameter, body) = (function.start, &function.parameters[0], function.body_without_move());
    let absent = code!(span=> __df::Absent);
    let time = if node.is_timed() { code!(span=> __df::Timed(time, watermark)) } else { absent.clone() };
    let (ctx, locals) = (function.ctx.iter(), node.annotations.locals.iter().map(|local| &local.name));
    let result = if function.is_async { body } else { code!(span=> (#body).await) };
    code!(span=> |request| async {
        let (record, locals, subtask, time, watermark) = __df::Request::open(request);
        #[allow(unused_variables)]
        let (#(#locals,)*) = &*locals;
        let #parameter = record;
        #(let #ctx = &__df::Ctx::new(&subtask, #time, #absent, #absent, #absent, #absent);)*
        #result
    })
}
