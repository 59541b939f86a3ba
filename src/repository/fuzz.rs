//! What must hold for any repository.

use std::path::Path;

use super::discover::{Cluster, Place};
use super::{Built, Entry, Repository};
use crate::load::Variables;
use crate::load::fuzz::assert_placed;

/// The cluster starts from the folder `home`.
pub fn follow(root: &Path) {
    let (repository, home) = (Repository::open(root), Path::new("home"));
    let real = root.canonicalize().unwrap();
    let given = Variables::from([("GIVEN".into(), "v1.12.6".into())]);
    for entry in [Entry::Flux(home), Entry::Kustomize(home)] {
        let Built { diagnostics, files, .. } = repository.build(entry, &given);
        assert_placed(&diagnostics);
        assert!(files.iter().all(|file| root.join(file).canonicalize().unwrap().starts_with(&real)), "{files:?}");
        assert_placed(&repository.unreached(&files));
    }
    let found = repository.discover(Cluster::new(home, Place::Paths(Vec::new())));
    let mut names: Vec<_> = found.iter().flat_map(|it| &it.clusters).map(|cluster| &cluster.name).collect();
    assert!(names.iter().all(|name| crate::api::is_cluster_name(name)), "{names:?}");
    names.sort();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{names:?}");
}
