//! What comes after a `->`.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::format_ident;

use super::pattern::Pattern;
use super::tokens::{self, Tokens, group, is_punct, is_word, split_expressions, stream};
use super::{Annotations, Extent, Function, Parser, Pipeline, Route, Variable};
use crate::errors::{Reported, Result, bail, list, suggest};
use crate::table::{self, Argument, Kind, Operator, SHAPES, Shape};

pub struct Stage {
    pub annotations: Annotations,
    pub body: StageBody,
}

pub enum StageBody {
    Call(Box<Call>),
    /// No word of the language: a sink, or a slip.
    Expression(TokenStream),
}

/// An operator with its arguments.
pub struct Call {
    pub word: Ident,
    pub operator: &'static Operator,
    pub values: Vec<TokenStream>,
    pub custom: Option<Shared>,
    /// In the order of the arguments, or one for each input.
    pub functions: Vec<Function>,
    /// The `timer`, `wall_timer`, `end` and `flush` arms.
    pub hooks: Vec<(Ident, Function)>,
    /// The arms of a `split`.
    pub routes: Vec<Route>,
    pub shape: Option<WindowShape>,
    pub pattern: Option<Pattern>,
    /// The `left` or `outer` after a join.
    pub join_kind: Option<Ident>,
    /// The aggregates in a tuple of them.
    pub members: Vec<Call>,
    /// The function in the `.where(..)` after a member of such a tuple.
    pub condition: Option<Function>,
    /// What is in the braces of an `iterate`, until the graph takes it.
    pub body: Option<Box<Pipeline>>,
}

pub struct WindowShape {
    pub word: Ident,
    pub shape: Shape,
    pub arguments: Vec<TokenStream>,
    /// That of a `calendar`, whose only other argument is its zone.
    pub unit: Option<Ident>,
    pub offset: Option<TokenStream>,
    pub step: Option<TokenStream>,
    pub assigner: Option<Shared>,
    pub trigger: Option<Shared>,
}

/// A user's aggregate, assigner or trigger. It is evaluated once, and all subtasks borrow it.
pub struct Shared {
    /// The variable that holds it.
    pub name: Ident,
    pub written: Extent,
}

impl Call {
    /// As yet without arguments.
    pub(super) fn new(word: Ident, operator: &'static Operator) -> Self {
        let (values, custom, functions, hooks, routes, shape, pattern, join_kind, members) = Default::default();
        Self {
            word,
            operator,
            values,
            custom,
            functions,
            hooks,
            routes,
            shape,
            pattern,
            join_kind,
            members,
            condition: None,
            body: None,
        }
    }

    /// What it keeps for each key, if the runtime supplies its function.
    pub fn step_state(&self) -> Option<Variable> {
        let name = Ident::new(self.operator.word, self.word.span().resolved_at(Span::mixed_site()));
        let values = &self.values;
        let init = quote::quote_spanned!(name.span()=> __df::#name(#(#values),*));
        self.operator.is_step.then_some(Variable { name, ty: None, init })
    }

    pub fn hook(&self, name: &str) -> Option<&(Ident, Function)> {
        self.hooks.iter().find(|(word, _)| word == name)
    }

    /// The word of its `timer` arm, or else of its `wall_timer` arm.
    pub fn timer_word(&self) -> Option<&Ident> {
        self.hook("timer").or(self.hook("wall_timer")).map(|(word, _)| word)
    }
}

impl Parser<'_> {
    pub(super) fn stage(&mut self, tokens: &Tokens, arrow: &Tokens) -> Result<Stage> {
        let (annotations, body) = self.annotations(tokens);
        self.no_use(body)?;
        let body = match tokens::opened(body).as_slice() {
            [] => bail!(self, stream(arrow), "expected an operator or a sink after this `->`"),
            [TokenTree::Ident(word), rest @ ..]
                if let Some(operator) = table::operator(&word.to_string())
                    && !rest.first().is_some_and(|next| is_punct(next, ':') || is_punct(next, '.'))
                    && (!operator.is_pattern() || rest.iter().any(|it| group(it, Delimiter::Brace).is_some())) =>
            {
                StageBody::Call(Box::new(self.call(word, operator, rest)?))
            }
            [TokenTree::Ident(word), TokenTree::Group(_), TokenTree::Group(arms)]
                if tokens::contains_word(arms.stream(), "found") =>
            {
                bail!(self, word, "unknown operator `{word}`; did you mean `pattern`?")
            }
            [only] if let Some(members) = super::several::tuple(only) => {
                StageBody::Call(Box::new(self.several(&members)?))
            }
            // Arms after a word that is no operator are no expression either, but the word is what to report.
            [TokenTree::Ident(_), TokenTree::Group(_)] => StageBody::Expression(stream(body)),
            _ => self.lone_expression(body).map(|()| StageBody::Expression(stream(body)))?,
        };
        Ok(Stage { annotations: annotations?, body })
    }

    pub(super) fn call(&mut self, word: &Ident, operator: &'static Operator, rest: &Tokens) -> Result<Call> {
        let mut call = Call::new(word.clone(), operator);
        let inside = |delimiter| rest.first().and_then(|first| group(first, delimiter));
        match (inside(Delimiter::Parenthesis), inside(Delimiter::Brace), operator.arguments) {
            (Some(argument), ..) if operator.word == "aggregate" && split_expressions(&argument).len() == 1 => {
                call.operator = &table::CUSTOM_AGGREGATE;
                self.arguments(&argument, &[Argument::Custom], &mut call)?;
            }
            (Some(arguments), _, Some(wanted)) => self.arguments(&arguments, wanted, &mut call)?,
            (_, Some(arms), _) if operator.kind == Kind::Split => self.routes(&arms, &mut call)?,
            (_, Some(body), _) if operator.kind == Kind::Iterate => call.body = Some(self.loop_body(&body, &rest[0])?),
            (_, Some(arms), _) if !operator.arms.is_empty() => self.arms(&arms, &mut call)?,
            _ => return Err(self.misused(&call)),
        }
        let mut rest = self.join_kind(&rest[1..], &mut call)?;
        if operator.is_pattern() {
            let arms = rest.split_off_first().and_then(|arms| group(arms, Delimiter::Brace));
            let arms = arms.ok_or_else(|| self.misused(&call))?;
            call.pattern = Some(self.pattern(word, &arms)?);
        }
        if let (Kind::Aggregate(_), [dot, method, ..]) = (operator.kind, rest)
            && is_punct(dot, '.')
            && is_word(method, "where")
        {
            bail!(
                self,
                method,
                "one `.where(|record| ..)` may follow each aggregate of a tuple; for a single aggregate, put a \
                 `filter` earlier in the pipeline"
            );
        }
        self.nothing_more(rest).map(|()| call)
    }

    /// The one pipeline in the `braces` of an `iterate`.
    fn loop_body(&mut self, tokens: &Tokens, braces: &TokenTree) -> Result<Box<Pipeline>> {
        let mut pipelines = tokens.split(|token| is_punct(token, ';')).filter(|tokens| !tokens.is_empty());
        let first = pipelines.next().unwrap_or_default();
        let named = first.first().filter(|token| is_word(token, "let"));
        if let Some(guilty) = named.or_else(|| pipelines.next()?.first()) {
            bail!(self, guilty, "a loop is one pipeline, from `self` to a `split`; name other streams above the loop");
        }
        self.pipeline(first, braces).map(Box::new)
    }

    /// Takes the `.left()` or `.outer()` from the start of `rest`, and gives what remains.
    fn join_kind<'t>(&mut self, rest: &'t Tokens, call: &mut Call) -> Result<&'t Tokens> {
        let (word, is_join) = (&call.word, call.operator.needs_two_inputs() && call.operator.arms.is_empty());
        let [dot, TokenTree::Ident(method), after @ ..] = rest else { return Ok(rest) };
        if !is_join || !is_punct(dot, '.') || table::operator(&method.to_string()).is_some() {
            return Ok(rest);
        }
        if !call.operator.has_join_kind() {
            bail!(
                self,
                method,
                "`{word}` takes no `.{method}()`: it gives every left record, with `None` if that has no partner; for \
                 only the pairs, add `-> filter_map(|(left, right)| Some((left, right?)))`"
            );
        }
        if method == "right" {
            bail!(self, method, "there is no `.right()`; swap the inputs of `connect`, and write `.left()`");
        }
        let is_bare = after.first().and_then(|it| group(it, Delimiter::Parenthesis)).is_some_and(|it| it.is_empty());
        if !is_bare || call.join_kind.is_some() || (method != "left" && method != "outer") {
            bail!(
                self,
                method,
                "`{word}` gives pairs; one `.left()` after it adds the left records that have no partner, or one \
                 `.outer()` those of both sides"
            );
        }
        call.join_kind = Some(method.clone());
        self.join_kind(&after[1..], call)
    }

    fn misused(&mut self, call: &Call) -> Reported {
        self.errors.add(&call.word, format!("`{}` is written `{}`", call.word, call.operator.usage))
    }

    fn arguments(&mut self, tokens: &Tokens, wanted: &[Argument], call: &mut Call) -> Result<()> {
        let given = split_expressions(tokens);
        let missing = wanted.get(given.len()..);
        let lacks_value = missing == Some(&[Argument::Value]) && !given.is_empty();
        if !lacks_value && !matches!(missing, Some([] | [Argument::Label])) {
            return Err(self.misused(call));
        }
        for (tokens, argument) in given.iter().zip(wanted) {
            let usage = call.operator.usage;
            match *argument {
                Argument::Function(arity) => call.functions.push(self.function(tokens, arity, usage)?),
                Argument::Measure(_) | Argument::Seen(_) | Argument::Summand => {
                    call.functions.push(self.function(tokens, 1, usage)?)
                }
                Argument::Ranks => call.values.push(self.ranks(tokens).map(|()| stream(tokens))?),
                Argument::Value | Argument::Label | Argument::Length | Argument::Initial => {
                    call.values.push(stream(tokens))
                }
                Argument::Custom => call.custom = Some(self.shared(stream(tokens))),
            }
        }
        if call.operator.is_closed_step() {
            // It stands in for the function that `expand` writes.
            call.functions.push(Function::unit(call.word.span()));
        }
        if lacks_value {
            // The function before it may still be being typed, and the editor needs that expanded.
            self.misused(call);
            call.values.push(quote::quote!(__df::unknown()));
        }
        if matches!(call.operator.kind, Kind::Window { .. } | Kind::WindowJoin) {
            call.shape = Some(self.shape(&tokens::opened(given[0]))?);
        }
        Ok(())
    }

    fn shape(&mut self, tokens: &Tokens) -> Result<WindowShape> {
        let names = SHAPES.iter().map(|(name, ..)| *name);
        let [TokenTree::Ident(word), arguments, rest @ ..] = tokens else {
            let names = list(names);
            bail!(self, stream(tokens), "write the window out here, as in `tumbling(size)`; the windows are {names}");
        };
        let Some(&(_, shape, count, usage)) = SHAPES.iter().find(|(name, ..)| word == name) else {
            bail!(self, word, "unknown window `{word}`; {}", suggest(&word.to_string(), "windows", names));
        };
        let arguments = group(arguments, Delimiter::Parenthesis);
        let arguments = arguments.map(|inside| split_expressions(&inside).into_iter().map(stream).collect::<Vec<_>>());
        let Some(arguments) = arguments.filter(|arguments| arguments.len() == count) else {
            bail!(self, word, "this window is written `{usage}`");
        };
        let assigner = (shape == Shape::Assigned).then(|| self.shared(arguments[0].clone()));
        let unit = (shape == Shape::Calendar).then(|| self.calendar_unit(&arguments[0])).transpose()?;
        let (offset, step, trigger) = (None, None, None);
        let mut window = WindowShape { word: word.clone(), shape, arguments, unit, offset, step, assigner, trigger };
        for method in rest.chunks(3) {
            let argument = method.get(2).and_then(|argument| group(argument, Delimiter::Parenthesis));
            let argument = argument.filter(|it| is_punct(&method[0], '.') && !it.is_empty()).map(|it| stream(&it));
            let has_offset = matches!(shape, Shape::Tumbling | Shape::Sliding) && window.offset.is_none();
            match argument {
                Some(span) if has_offset && is_word(&method[1], "offset") => window.offset = Some(span),
                Some(span)
                    if matches!(window.shape, Shape::Tumbling | Shape::Calendar) && is_word(&method[1], "every") =>
                {
                    (window.shape, window.step) = (Shape::Cumulative, Some(span));
                }
                Some(_) if window.step.is_none() && is_word(&method[1], "every") => {
                    bail!(self, &method[1], "only `tumbling` and `calendar` give totals so far with `.every(step)`");
                }
                Some(_) if shape.is_counted() && is_word(&method[1], "trigger") => bail!(
                    self,
                    &method[1],
                    "`{word}` fires by its count; for a trigger of your own, write `until_end().trigger(..)`"
                ),
                Some(trigger) if window.trigger.is_none() && is_word(&method[1], "trigger") => {
                    window.trigger = Some(self.shared(trigger));
                }
                _ => bail!(
                    self,
                    stream(method),
                    "a window may be followed by one `.trigger(expr)`, `tumbling` or `sliding` by one `.offset(span)`, and \
                     `tumbling` or `calendar` by one `.every(step)`"
                ),
            }
        }
        Ok(window)
    }

    fn calendar_unit(&mut self, written: &TokenStream) -> Result<Ident> {
        let units = table::CALENDAR_UNITS.iter().copied();
        let Ok(unit) = syn::parse2::<Ident>(written.clone()) else {
            bail!(self, written.clone(), "write the calendar's unit out here; the units are {}", list(units));
        };
        if !units.clone().any(|name| unit == name) {
            bail!(self, &unit, "unknown unit `{unit}`; {}", suggest(&unit.to_string(), "units", units));
        }
        Ok(unit)
    }

    fn shared(&mut self, expression: TokenStream) -> Shared {
        let written = Extent::of(&expression);
        let name = format_ident!("shared_{}", self.hoisted.len(), span = written.start.resolved_at(Span::mixed_site()));
        self.hoisted.push((name.clone(), expression));
        Shared { name, written }
    }
}
