//! Gives the shared library the name that programs linked against LMDB 0.9 ask for, and keeps it loaded,
//! since its threads may outlive a `dlclose`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let arguments: &[&str] = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => &["-Wl,-soname,liblmdb.so.0", "-Wl,-z,nodelete"],
        // It leaves room for the name that `install.sh` writes. macOS unloads no library that has thread-local variables.
        Ok("macos") => &["-Wl,-headerpad_max_install_names"],
        _ => &[],
    };
    arguments.iter().for_each(|argument| println!("cargo::rustc-cdylib-link-arg={argument}"));
}
