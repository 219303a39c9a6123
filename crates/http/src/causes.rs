//! What lies beneath an error.

use std::error::Error as StdError;
use std::{io, iter};

use rustix::io::Errno;

pub(crate) fn is_out_of_descriptors(error: &(dyn StdError + 'static)) -> bool {
    causes(error)
        .filter_map(|cause| Errno::from_io_error(cause.downcast_ref()?))
        // glibc's resolver may say EBUSY when it cannot open its files.
        .any(|errno| [Errno::MFILE, Errno::NFILE, Errno::BUSY].contains(&errno))
}

/// `error` and all beneath it, including what `io::Error` and rustls leave out of `source`.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| {
        match (error.downcast_ref::<io::Error>(), error.downcast_ref()) {
            (Some(error), _) => Some(error.get_ref()? as _),
            (_, Some(rustls::Error::Other(other))) => Some(&*other.0 as _),
            _ => error.source(),
        }
    })
}
