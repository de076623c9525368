//! What a file source may be given: a path, or a list of them.
//!
//! One trait cannot be implemented both for every `AsRef<Path>` and for `Vec`, since the standard library might some day
//! make a `Vec` a path. So [`Paths`] has a parameter that tells the two apart, which the compiler infers. A function
//! that named this parameter would break `read_csv::<Row>(..)`, and `impl Paths<impl Sized>` is not allowed. The same
//! bound is allowed on an associated type, and [`PathArgument`] exists to provide one.

use std::path::{Path, PathBuf};

/// A path, which is anything that is `AsRef<Path>`, or an array, a slice or a `Vec` of paths.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a path or a list of paths",
    label = "expected a path, or an array, a slice or a `Vec` of paths",
    note = "a path is a `&str`, a `String`, a `&Path` or a `PathBuf`; collect an iterator of them into a `Vec`"
)]
pub trait Paths<Count> {
    /// The paths, in order.
    fn to_paths(&self) -> Vec<PathBuf>;
}

/// Lets a function take any [`Paths`] without a type parameter that its callers would have to write.
pub trait PathArgument {
    /// Always the type itself.
    type Value;

    /// Gives `self`.
    fn value(&self) -> &Self::Value;
}

impl<T> PathArgument for T {
    type Value = T;

    fn value(&self) -> &T {
        self
    }
}

pub enum One {}

pub enum Several {}

#[diagnostic::do_not_recommend]
impl<P: AsRef<Path>> Paths<One> for P {
    fn to_paths(&self) -> Vec<PathBuf> {
        vec![self.as_ref().to_owned()]
    }
}

macro_rules! lists_of_paths {
    ($($list:ty $(where const $len:ident)?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: AsRef<Path> $(, const $len: usize)?> Paths<Several> for $list {
            fn to_paths(&self) -> Vec<PathBuf> {
                self.iter().map(|path| path.as_ref().to_owned()).collect()
            }
        }
    )*};
}

lists_of_paths!([P; N] where const N, &[P; N] where const N, &[P], Vec<P>, &Vec<P>);
