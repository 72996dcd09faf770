//! dm-verity images on the versions of systemd that the quicker tests leave out.

use crate::disks::{VERITY, job_with_images, project_with_keys};
use crate::harness::{Suite, Tier};

#[test]
fn the_oldest_and_the_newest_systemd_verify_images_too() {
    let job = job_with_images(&project_with_keys(), &[VERITY]);
    job.passes_on(Tier::Vm, Suite::Bookworm);
    job.passes_on(Tier::Vm, Suite::Forky);
}
