//! The kinds of value that only this tool's config has.

use bytesize::ByteSize;
use serde_json::json;
use timewindow_config::{Checked, Node, Value};

/// A positive number of bytes, written with a unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size(pub(super) ByteSize);

impl Value for Size {
    fn read(node: &Node) -> Checked<Self> {
        // A bare number may have been meant as megabytes, and would prune nearly everything.
        let word = node
            .as_word()
            .filter(|word| word.ends_with(char::is_alphabetic));
        let size = word
            .and_then(|word| word.parse::<ByteSize>().ok())
            .filter(|size| size.as_u64() != 0);
        size.map(Self).ok_or_else(|| {
            node.place().report(
                "this is not a size",
                "write a positive number and a unit, such as \"500MB\" or \"1GiB\"",
            )
        })
    }

    fn schema() -> serde_json::Value {
        json!({ "type": "string", "examples": ["500MB", "1GiB"] })
    }
}
