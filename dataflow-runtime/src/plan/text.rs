//! The plan for reading.

use std::fmt;

use super::Plan;
use super::view::short_type;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.description.name.as_deref().unwrap_or("job"))?;
        let vertices = self.vertices();
        for vertex in &vertices {
            write!(
                f,
                "\n{:>3}. {}, parallelism {}, at {}",
                vertex.id, vertex.name, vertex.parallelism, vertex.spec.place
            )?;
            for arrow in &vertex.inputs {
                write!(f, "\n       <- {}. {}", arrow.from, vertices[arrow.from - 1].name)?;
                arrow.tags.iter().try_for_each(|tag| write!(f, ".{tag}"))?;
                write!(f, ", {}, {}", arrow.partitioner.ship_strategy(), short_type(arrow.record_type))?;
            }
        }
        Ok(())
    }
}
