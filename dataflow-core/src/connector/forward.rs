//! What every wrapper of a reader leaves to that reader.

/// Writes those methods of [`Poll`](crate::Poll) that involve no batch, as calls to the same methods of a field.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_to_reader {
    ($field:ident) => {
        fn start(&mut self) -> Result<(), $crate::Cause> {
            self.$field.start()
        }

        fn splits(&mut self) -> Result<usize, $crate::Cause> {
            self.$field.splits()
        }

        fn expects_splits(&self) -> Option<std::time::Duration> {
            self.$field.expects_splits()
        }

        fn split_name(&self, split: usize) -> Option<String> {
            self.$field.split_name(split)
        }

        fn barrier(&mut self, number: u64) -> Result<(), $crate::Cause> {
            self.$field.barrier(number)
        }

        fn pause(&mut self) -> Result<(), $crate::Cause> {
            self.$field.pause()
        }

        fn unread_split(&self) -> Option<usize> {
            self.$field.unread_split()
        }

        fn ends_on_drain(&self) -> bool {
            self.$field.ends_on_drain()
        }

        fn is_caught_up(&self) -> bool {
            self.$field.is_caught_up()
        }
    };
}
