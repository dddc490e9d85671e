//! Ranges of byte strings.

/// Makes a range of `&[u8]` from one whose ends are byte string literals, or anything else that is `AsRef<[u8]>`.
///
/// `b"a"..b"b"` alone is a range of arrays, which no call for [`Bytes`](crate::codec::Bytes) takes.
///
/// ```
/// # use mdbx_store::{TableDef, byte_range, codec::Bytes};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # let mut txn = env.write()?;
/// let mut words = txn.table_mut(TableDef::<Bytes, ()>::new("words"))?;
/// for word in ["ant", "bee", "cat"] {
///     words.put(word.as_bytes(), ())?;
/// }
/// assert_eq!(words.range(byte_range!(b"a"..b"bz"))?.count(), 2);
/// assert_eq!(words.count(byte_range!(..="ant"))?, 1);
///
/// let start = vec![b'b'];
/// assert_eq!(words.delete_range(byte_range!(start..))?, 2);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[macro_export]
macro_rules! byte_range {
    ($($range:tt)+) => { $crate::__byte_range!([] $($range)+) };
}

/// Gathers the start in brackets until it meets the dots, since no pattern may have dots after an expression.
#[doc(hidden)]
#[macro_export]
macro_rules! __byte_range {
    ([$($($start:tt)+)?] .. $($end:expr)?) => {
        $($crate::__byte_range!(@bytes $($start)+))?..$($crate::__byte_range!(@bytes $end))?
    };
    ([$($($start:tt)+)?] ..= $end:expr) => {
        $($crate::__byte_range!(@bytes $($start)+))?..=$crate::__byte_range!(@bytes $end)
    };
    ([$($start:tt)*] $next:tt $($rest:tt)*) => { $crate::__byte_range!([$($start)* $next] $($rest)*) };
    (@bytes $bytes:expr) => { ::core::convert::AsRef::<[u8]>::as_ref(&$bytes) };
}
