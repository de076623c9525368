//! The plan for reading.

use std::fmt;

use super::Plan;
use super::view::{printable, short_type};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(self.job_name()))?;
        let view = self.view();
        for (index, chain) in view.chains.iter().enumerate() {
            write!(f, "\n  chain {}, parallelism {}", index + 1, chain.parallelism)?;
            for vertex in view.members(chain) {
                write!(f, "\n{:>5}. {} at {}", vertex.id, printable(vertex.name), vertex.spec.place)?;
                for arrow in &vertex.inputs {
                    write!(f, "\n         <- {}. {}", arrow.from, printable(view.vertices[arrow.from - 1].name))?;
                    arrow.tags.iter().try_for_each(|tag| write!(f, ".{tag}"))?;
                    write!(f, ", {}, {}", arrow.partitioner.ship_strategy(), short_type(arrow.record_type))?;
                }
            }
        }
        Ok(())
    }
}
