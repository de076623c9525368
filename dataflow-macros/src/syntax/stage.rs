//! What comes after a `->`.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

use super::tokens::{self, Tokens, group, is_pair, is_punct, is_word, split_commas, split_expressions, stream};
use super::{Annotations, Function, Parser};
use crate::errors::{Reported, Result, list, suggest};
use crate::table::{self, Argument, HOOKS, Kind, Operator, SHAPES, Shape};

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
    /// In the order of the arguments, or one for each input.
    pub functions: Vec<Function>,
    /// The `timer`, `wall_timer` and `end` arms.
    pub hooks: Vec<(Ident, Function)>,
    /// The arms of a `split`.
    pub routes: Vec<Route>,
    pub shape: Option<WindowShape>,
}

pub struct Route {
    pub pattern: TokenStream,
    pub guard: Option<TokenStream>,
    /// Each tag, with its value unless it is bare.
    pub tags: Vec<(Ident, Option<TokenStream>)>,
}

pub struct WindowShape {
    pub word: Ident,
    pub shape: Shape,
    pub arguments: Vec<TokenStream>,
    pub offset: Option<TokenStream>,
}

impl Call {
    pub fn hook(&self, name: &str) -> Option<&(Ident, Function)> {
        self.hooks.iter().find(|(word, _)| word == name)
    }
}

impl Parser<'_> {
    pub(super) fn stage(&mut self, tokens: &Tokens, arrow: &Tokens) -> Result<Stage> {
        let (annotations, body) = self.annotations(tokens);
        let opened = tokens::opened(body);
        let body = match opened.as_slice() {
            [] => return Err(self.errors.add(stream(arrow), "expected an operator or a sink after this `->`")),
            [TokenTree::Ident(word), rest @ ..] => match table::operator(&word.to_string()) {
                Some(operator) if !rest.first().is_some_and(|next| is_punct(next, ':') || is_punct(next, '.')) => {
                    StageBody::Call(Box::new(self.call(word, operator, rest)?))
                }
                _ => StageBody::Expression(stream(body)),
            },
            _ => StageBody::Expression(stream(body)),
        };
        Ok(Stage { annotations: annotations?, body })
    }

    fn call(&mut self, word: &Ident, operator: &'static Operator, rest: &Tokens) -> Result<Call> {
        let (values, functions, hooks, routes) = Default::default();
        let mut call = Call { word: word.clone(), operator, values, functions, hooks, routes, shape: None };
        let inside = |delimiter| rest.first().and_then(|first| group(first, delimiter));
        match (inside(Delimiter::Parenthesis), inside(Delimiter::Brace), operator.arguments) {
            (Some(arguments), _, Some(wanted)) => self.arguments(&arguments, wanted, &mut call)?,
            (_, Some(arms), _) if operator.kind == Kind::Split => call.routes = self.routes(&arms, word)?,
            (_, Some(arms), _) if !operator.arms.is_empty() => self.arms(&arms, &mut call)?,
            _ => return Err(self.misused(&call)),
        }
        match rest.get(1) {
            Some(dot) if is_punct(dot, '.') => Err(self.errors.add(dot, "stages are joined by `->`, not by `.`")),
            Some(extra) => Err(self.errors.add(extra, format!("expected `->` or `;` before this, after `{word}`"))),
            None => Ok(call),
        }
    }

    fn misused(&mut self, call: &Call) -> Reported {
        self.errors.add(&call.word, format!("`{}` is written `{}`", call.word, call.operator.usage))
    }

    fn arguments(&mut self, tokens: &Tokens, wanted: &[Argument], call: &mut Call) -> Result<()> {
        let given = split_expressions(tokens);
        if given.len() != wanted.len() && !(given.is_empty() && wanted == [Argument::Label]) {
            return Err(self.misused(call));
        }
        for (tokens, argument) in given.iter().zip(wanted) {
            match *argument {
                Argument::Function(arity) => call.functions.push(self.function(tokens, arity, call.operator.usage)?),
                Argument::Value | Argument::Label => call.values.push(stream(tokens)),
            }
        }
        if matches!(call.operator.kind, Kind::Window { .. } | Kind::WindowJoin) {
            call.shape = Some(self.shape(&tokens::opened(given[0]))?);
        }
        Ok(())
    }

    fn shape(&mut self, tokens: &Tokens) -> Result<WindowShape> {
        let names = SHAPES.iter().map(|(name, ..)| *name);
        let [TokenTree::Ident(word), arguments, rest @ ..] = tokens else {
            let message = format!("the window is written out here, so that its kind is known: one of {}", list(names));
            return Err(self.errors.add(stream(tokens), message));
        };
        let Some(&(_, shape, count, usage)) = SHAPES.iter().find(|(name, ..)| word == name) else {
            return Err(self
                .errors
                .add(word, format!("unknown window `{word}`; {}", suggest(&word.to_string(), "windows", names))));
        };
        let arguments = group(arguments, Delimiter::Parenthesis);
        let arguments = arguments.map(|inside| split_expressions(&inside).into_iter().map(stream).collect::<Vec<_>>());
        let Some(arguments) = arguments.filter(|arguments| arguments.len() == count) else {
            return Err(self.errors.add(word, format!("this window is written `{usage}`")));
        };
        let offset = match rest {
            [] => None,
            [_, offset, TokenTree::Group(span)]
                if is_word(offset, "offset") && matches!(shape, Shape::Tumbling | Shape::Sliding) =>
            {
                Some(span.stream())
            }
            _ => {
                return Err(self
                    .errors
                    .add(stream(rest), "only `.offset(span)` may follow a window, and only `tumbling` or `sliding`"));
            }
        };
        Ok(WindowShape { word: word.clone(), shape, arguments, offset })
    }

    /// Cuts `head => body, ..`.
    fn cut_arms<'t>(&mut self, mut tokens: &'t Tokens, usage: &str) -> Result<Vec<(&'t Tokens, &'t Tokens)>> {
        let mut arms = Vec::new();
        while !tokens.is_empty() {
            let arrow = (1..tokens.len().saturating_sub(2)).find(|&index| is_pair(tokens, index, ['=', '>']));
            let Some(arrow) = arrow else {
                return Err(self.errors.add(stream(tokens), format!("expected an arm with `=>`, as in `{usage}`")));
            };
            let head = &tokens[..arrow];
            tokens = &tokens[arrow + 2..];
            // As in a `match`, a block ends its arm.
            let goes_on = tokens.get(1).is_some_and(|next| is_punct(next, '.') || is_punct(next, '?'));
            let is_block = group(&tokens[0], Delimiter::Brace).is_some() && !goes_on;
            arms.push((
                head,
                if is_block { tokens::take(&mut tokens, 1) } else { tokens::take_expression(&mut tokens) },
            ));
        }
        Ok(arms)
    }

    fn arms(&mut self, tokens: &Tokens, call: &mut Call) -> Result<()> {
        let Operator { arms: required, usage, kind, .. } = *call.operator;
        let optional = if kind == Kind::Process { HOOKS } else { &[] };
        let known = required.iter().map(|&name| (name, 1)).chain(optional.iter().copied());
        let mut arms: Vec<(Ident, Function)> = Vec::new();
        for (head, body) in self.cut_arms(tokens, usage)? {
            let parameters = head.get(1).and_then(|parameters| group(parameters, Delimiter::Parenthesis));
            let ([TokenTree::Ident(name), _], Some(parameters)) = (head, parameters) else {
                return Err(self
                    .errors
                    .add(stream(head), format!("an arm is a name and its parameters, as in `{usage}`")));
            };
            let Some((_, arity)) = known.clone().find(|(known, _)| name == known) else {
                let hint = suggest(&name.to_string(), "arms", known.map(|(name, _)| name));
                return Err(self.errors.add(name, format!("`{}` has no arm `{name}`; {hint}", call.word)));
            };
            if arms.iter().any(|(earlier, _)| earlier == name) {
                return Err(self.errors.add(name, format!("`{}` has a second `{name}` arm; keep one", call.word)));
            }
            let usage = format!("{name}({}ctx) => ..", if arity == 0 { "" } else { "x, " });
            arms.push((name.clone(), self.with_parameters(head, &parameters, body, arity, &usage)?));
        }
        for name in required {
            let Some(index) = arms.iter().position(|(given, _)| given == name) else {
                return Err(self
                    .errors
                    .add(&call.word, format!("`{}` lacks its `{name}` arm; add `{name}(x) => ..`", call.word)));
            };
            call.functions.push(arms.remove(index).1);
        }
        call.hooks = arms;
        Ok(())
    }

    fn routes(&mut self, tokens: &Tokens, word: &Ident) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        for (head, target) in self.cut_arms(tokens, "split { pattern if guard => tag, .. }")? {
            let guard = head.iter().position(|token| is_word(token, "if"));
            let target = tokens::opened(target);
            let listed = if let [only] = target.as_slice() { group(only, Delimiter::Bracket) } else { None };
            let mut tags: Vec<(Ident, Option<TokenStream>)> = Vec::new();
            for tag in split_commas(listed.as_ref().unwrap_or(&target)) {
                let (name, value) = self.tag(tag)?;
                match tags.iter().find(|(known, _)| *known == name) {
                    None => tags.push((name, value)),
                    Some((_, None)) if value.is_none() => {}
                    Some(_) => {
                        return Err(self.errors.add(&name, format!("this arm gives `{name}` two values; keep one")));
                    }
                }
            }
            let pattern = stream(&head[..guard.unwrap_or(head.len())]);
            routes.push(Route { pattern, guard: guard.map(|guard| stream(&head[guard + 1..])), tags });
        }
        if routes.iter().all(|route| route.tags.is_empty()) {
            return Err(self.errors.add(word, "this `split` has no tag; to drop every record, use `discard()`"));
        }
        Ok(routes)
    }

    fn tag(&mut self, tokens: &Tokens) -> Result<(Ident, Option<TokenStream>)> {
        match tokens::opened(tokens).as_slice() {
            [TokenTree::Ident(name)] => Ok((name.clone(), None)),
            [TokenTree::Ident(name), TokenTree::Group(value)] if value.delimiter() == Delimiter::Parenthesis => {
                // With several values or none, the parentheses are those of a tuple.
                let inside: Vec<TokenTree> = value.stream().into_iter().collect();
                let values = split_expressions(&inside);
                let whole = || TokenTree::Group(value.clone()).into();
                Ok((name.clone(), Some(if let [only] = values.as_slice() { stream(only) } else { whole() })))
            }
            _ => Err(self.errors.add(
                stream(tokens),
                "expected a tag: `name`, `name(value)`, a list `[a, b]`, or `[]` to drop the record",
            )),
        }
    }
}
