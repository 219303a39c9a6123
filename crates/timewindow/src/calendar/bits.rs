//! Sets of numbers under 63, one bit each.

/// The members below `n`.
#[inline]
pub(super) fn below(set: u64, n: u32) -> u64 {
    set & ((1 << n) - 1)
}

/// The smallest member.
#[inline]
pub(super) fn lowest(set: u64) -> Option<u32> {
    (set != 0).then_some(set.trailing_zeros())
}

/// The largest member.
#[inline]
pub(super) fn highest(set: u64) -> Option<u32> {
    set.checked_ilog2()
}

/// The members, in rising order.
pub(crate) fn ones(mut set: u64) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let member = lowest(set)?;
        set &= set - 1;
        Some(member)
    })
}

/// The distance from each member to the next.
pub(super) fn steps(set: u64) -> impl Iterator<Item = u32> {
    ones(set)
        .zip(ones(set).skip(1))
        .map(|(low, high)| high - low)
}

/// The least and the most of `values`.
pub(super) fn extremes(values: impl Iterator<Item = u32>) -> (u32, u32) {
    values.fold((u32::MAX, 0), |(least, most), value| {
        (least.min(value), most.max(value))
    })
}
