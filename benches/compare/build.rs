//! Compiles the C that the optional peers need.

fn main() {
    println!("cargo::rerun-if-changed=shims");
    #[cfg(feature = "lmdb1")]
    lmdb1();
    #[cfg(feature = "bdb")]
    shim("bdb", "db");
    #[cfg(feature = "wiredtiger")]
    shim("wiredtiger", "wiredtiger");
}

#[cfg(any(feature = "bdb", feature = "wiredtiger"))]
fn shim(name: &str, library: &str) {
    cc::Build::new().file(format!("shims/{name}.c")).compile(&format!("{name}_shim"));
    println!("cargo::rustc-link-lib={library}");
}

/// Builds LMDB 1.0 as a shared library, with the flags that the built-in LMDB gets.
#[cfg(feature = "lmdb1")]
fn lmdb1() {
    use std::env;
    use std::path::Path;
    use std::process::Command;

    let metadata = Command::new(env!("CARGO")).args(["metadata", "--format-version=1"]).output().unwrap();
    assert!(metadata.status.success(), "{}", String::from_utf8_lossy(&metadata.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "lmdb-master3-sys").unwrap();
    let sources =
        Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("lmdb/libraries/liblmdb");

    let library = Path::new(&env::var("OUT_DIR").unwrap()).join("liblmdb1.so");
    let mut compiler = cc::Build::new().warnings(false).define("NDEBUG", None).get_compiler().to_command();
    // Its calls to itself are direct, as in a static library.
    compiler.args(["-shared", "-pthread", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]);
    compiler.args([sources.join("mdb.c"), sources.join("midl.c")]).arg("-o").arg(&library);
    assert!(compiler.status().unwrap().success(), "LMDB 1.0 does not compile");
    println!("cargo::rustc-env=LMDB1_LIBRARY={}", library.display());
}
