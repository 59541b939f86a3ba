//! Turns bytes into an expression that is likely to be well typed. Each byte chooses one rule of a grammar.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::policy::cel::signatures::{SIGNATURES, spell};
use crate::policy::cel::types::{Notation, Type};

const DEEPEST: usize = 6;
/// What `T` stands for.
const ITEMS: [&str; 9] = ["bool", "int", "double", "string", "version", "duration", "timestamp", "node", "dyn"];

/// A type, and its forms besides the functions. `$type$` is a hole, and the first form leads straight to a leaf.
const FORMS: &[(&str, &str)] = &[
    ("bool", "true; false; $node$.ready; $node$.secureBoot; $node$.etcd.healthy; has($node$.etcd); vars.gpu"),
    ("bool", "($bool$ && $bool$); ($bool$ || $bool$); !($bool$); has($dyn$.flag); ($string$ in $map$)"),
    ("bool", "($version$ >= $string$); ($int$ == $double$); ($uint$ < $int$); ($node$.role == 'Worker')"),
    ("bool", "$list(node)$.all(node, $bool$); $list(node)$.exists(n, $bool$); $list(node)$.all(n, $bool$)"),
    ("bool", "$list(node)$.exists_one(n, $bool$); $map$.all(k, v, k != v || $bool$); ($T$ in [$T$, $T$])"),
    ("bool", "($T$ == $T$); ($T$ != $T$); ($T$ < $T$); ($T$ in $list(T)$); ($list(T)$ == $list(T)$)"),
    ("int", "1; 0; -1; 3; 9223372036854775807; -9223372036854775808; cluster.unavailable; $version$.minor"),
    ("int", "$list(node)$.filter(n, $bool$).size(); size($list(node)$)"),
    ("uint", "1u; 0u; 18446744073709551615u"),
    ("double", "1.0; -0.0; 2.5; 1e308; 9223372036854775808.0; (0.0 / 0.0)"),
    ("string", "'a'; ''; 'pin'; 'éa€'; '1.12.2'; '-7'; '%s %d'; '%.3f%x'; '1h30m'; '9999-12-31T23:59:59Z'"),
    ("string", "$node$.name; $node$.zone; $node$.platform; $map$[$string$]; $version$.prerelease; step.image"),
    ("bytes", r"b'a'; b'\xff'"),
    ("version", "step.to; step.target; $node$.talos; $node$.apiServer; cluster.talos.oldest; semver('1.13.0-0')"),
    ("version", "$support$.min"),
    ("duration", "step.duration; duration('-1ns'); duration('2562047h'); duration('0s')"),
    ("timestamp", "now; timestamp('0001-01-01T00:00:00Z'); timestamp('9999-12-31T23:59:59.999Z')"),
    ("node", "@; node; $list(node)$[$int$]"),
    ("dyn", "dyn(null); $node$.object; $node$.object.spec; $dyn$.flag; $dyn$.taints; $dyn$[$dyn$]; dyn($T$)"),
    ("dyn", "dyn($list(T)$); dyn($map$); dyn($optional(T)$); dyn($uint$); dyn($bytes$); dyn($type$); dyn(step)"),
    ("map", "node.labels; $node$.labels; {$string$: $string$}; {?'a': $optional(string)$}"),
    ("map", "$map$.transformMap(k, v, $bool$, $string$)"),
    ("list(node)", "nodes; nodes; cluster.controlPlanes; vars.others; $list(node)$.filter(n, $bool$)"),
    ("list(string)", "$node$.extensions; $map$.map(k, k)"),
    ("list(dyn)", "resources.ceph; resources.forbidden; resources.skipped; [$T$, $list(T)$]"),
    ("list(T)", "[$T$]; []; [$T$, $T$]; [?$optional(T)$]; $list(node)$.map(n, $T$); $list(T)$.sortBy(x, x)"),
    ("list(uint)", "[$uint$, $uint$]"),
    ("optional(T)", "optional.of($T$); $list(T)$[?$int$]; $optional(node)$.optMap(n, $T$)"),
    ("optional(string)", "$map$[?$string$]; $node$.?platform"),
    ("optional(dyn)", "$dyn$.?spec"),
    ("T", "($bool$ ? $T$ : $T$); $dyn$; cel.bind(x, $T$, $bool$ ? x : $T$)"),
    ("regex", "'^[ab]'; ''; '(é|a)*'; $string$"),
    ("range", "'>=1.12, <1.13.0'; '!=1.13'; $string$"),
    ("zone", "'Europe/Berlin'; '-23:59'; $string$"),
];

static GRAMMAR: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    let forms = FORMS.iter().flat_map(|(ty, forms)| forms.split("; ").map(|form| (ty.to_string(), form.to_owned())));
    let calls = SIGNATURES.iter().map(|signature| {
        let holes: Vec<_> = signature.parameters.iter().map(hole).collect();
        let call = spell(signature.name, signature.is_method, &holes);
        (signature.result.to_string(), if signature.name.ends_with('_') { format!("({call})") } else { call })
    });
    let mut grammar = BTreeMap::<_, Vec<_>>::new();
    for (ty, form) in forms.chain(calls) {
        let is_generic = ty.contains('T') || form.contains("$T$") || form.contains("(T)");
        for item in if is_generic { &ITEMS[..] } else { &ITEMS[..1] } {
            let form = form.replace("$T$", &format!("${item}$")).replace("(T)", &format!("({item})"));
            grammar.entry(ty.replace('T', item)).or_default().push(form);
        }
    }
    grammar
});

fn hole(ty: &Type) -> String {
    match ty {
        Type::Written(Notation::Regex) => "$regex$".to_owned(),
        Type::Written(Notation::Range) => "$range$".to_owned(),
        Type::Written(Notation::Zone) => "$zone$".to_owned(),
        Type::Map(..) => "$map$".to_owned(),
        _ => format!("${ty}$"),
    }
}

pub fn write(input: &[u8]) -> String {
    let mut choices = input.iter().copied().map(usize::from);
    let ty = GRAMMAR.keys().nth(choices.next().unwrap_or(0) % (2 * GRAMMAR.len())).map_or("bool", String::as_str);
    fill(ty, 0, false, &mut choices)
}

/// `@` is the node that the nearest macro has bound, if there is one.
fn fill(ty: &str, depth: usize, mut bound: bool, choices: &mut impl Iterator<Item = usize>) -> String {
    let forms = &GRAMMAR[ty];
    let choice = if depth < DEEPEST { choices.next().unwrap_or(0) } else { 0 };
    let mut source = String::new();
    for (place, part) in forms[choice % forms.len()].split('$').enumerate() {
        if place % 2 == 1 {
            source += &fill(part, depth + 1, bound, choices);
        } else {
            source += &part.replace('@', if bound { "n" } else { "node" });
            bound |= part.ends_with("(n, ");
        }
    }
    source
}
