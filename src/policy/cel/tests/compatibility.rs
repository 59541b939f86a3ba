//! Released variables, their fields and the functions stay, with their types.

use super::Fixture;
use crate::policy::cel::schema::{SAMPLE, VERSION};
use crate::policy::cel::signatures::SIGNATURES;
use crate::policy::cel::types::Type;
use crate::testkit::compatibility::assert_names;

/// A record's own name is not one that users write.
fn describe(path: &str, ty: &Type) -> Vec<String> {
    match ty {
        Type::Record(record) => {
            record.fields.iter().flat_map(|field| describe(&format!("{path}.{}", field.name), &(field.ty)())).collect()
        }
        Type::List(item) => describe(&format!("{path}[]"), item),
        Type::Enum(values) => values.iter().map(|value| format!("{path}={value}")).collect(),
        _ => vec![format!("{path} {ty}")],
    }
}

#[test]
fn variables_stay() {
    let fixture = Fixture::new();
    let roots = ["step", "node", "nodes", "cluster", "now", "catalog.kubernetesFor(step.to)"];
    let variables = roots.into_iter().flat_map(|root| describe(root, &fixture.compile(root).checked.term.ty));
    let variables = variables.chain(describe("queries.<as>[]", &Type::Record(&SAMPLE)));
    assert_names("variable", variables.chain(describe("<version>", &Type::Record(&VERSION))));
}

#[test]
fn functions_stay() {
    let names = SIGNATURES.iter().map(|signature| {
        let parameters = Vec::from_iter(signature.parameters.iter().map(Type::to_string)).join(", ");
        let dot = if signature.is_method { "." } else { "" };
        format!("{dot}{}({parameters}) -> {}", signature.name, signature.result)
    });
    assert_names("function", names);
}
