//! Builds Lua 5.1 from the source in the `lua-src` crate, with the patches in `patches/`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LOCATOR_MANIFEST: &str = r#"
package = { name = "locator", edition = "2024" }
lib = { path = "unused.rs" }
dependencies = { lua-src = "=551.1.1" }
workspace = {}
"#;

/// What reaches files, processes, native code, bytecode or other functions' locals is not linked.
const LEFT_OUT: [&str; 5] = ["ldblib.c", "linit.c", "liolib.c", "loadlib.c", "loslib.c"];

fn main() -> Result<()> {
    println!("cargo:rerun-if-changed=patches");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let source_dir = out_dir.join("lua");
    fs::create_dir_all(&source_dir)?;
    for file in sorted_files(&find_source(&out_dir)?)? {
        fs::write(source_dir.join(file.file_name().ok_or("no file name")?), fs::read(&file)?)?;
    }
    for patch in sorted_files(Path::new("patches"))? {
        apply(&patch, &source_dir).map_err(|error| format!("{}: {error}", patch.display()))?;
    }
    compile(&source_dir)
}

/// `lua-src` does not export the path of its source, so Cargo is asked. A manifest that names
/// only that crate spares it from needing every dependency of the workspace.
fn find_source(out_dir: &Path) -> Result<PathBuf> {
    let manifest = out_dir.join("Cargo.toml");
    fs::write(&manifest, LOCATOR_MANIFEST)?;
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--offline", "--format-version=1", "--manifest-path"])
        .arg(&manifest)
        .output()?;
    String::from_utf8(output.stdout)?
        .split('"')
        .filter_map(|text| text.strip_suffix("Cargo.toml"))
        .map(|package_dir| Path::new(package_dir).join("lua-5.1.5"))
        .find(|dir| dir.is_dir())
        .ok_or_else(|| format!("no lua-src: {}", String::from_utf8_lossy(&output.stderr)).into())
}

fn apply(patch: &Path, source_dir: &Path) -> Result<()> {
    let text = fs::read_to_string(patch)?.replace("\r\n", "\n");
    for section in text.trim_end_matches('\n').split("\n--- ").skip(1) {
        let section = format!("--- {section}\n");
        let changes = diffy::Patch::from_str(&section)?;
        let file = source_dir.join(changes.original().ok_or("no file name")?);
        fs::write(&file, diffy::apply(&fs::read_to_string(&file)?, &changes)?)?;
    }
    Ok(())
}

fn compile(source_dir: &Path) -> Result<()> {
    let mut files = sorted_files(source_dir)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    files.retain(|file| !LEFT_OUT.iter().any(|name| file.ends_with(name)));
    // As one unit, Lua's files are inlined into each other, which pays for the assertions below.
    let includes: String =
        files.iter().map(|file| format!("#include \"{}\"\n", file.display())).collect();
    let unit = source_dir.with_extension("c");
    // Lua has a macro named `getline`, which must come after the C library's function.
    fs::write(&unit, format!("#include <stdio.h>\n{includes}"))?;
    let mut build = cc::Build::new();
    build.define("luaall_c", None).flag("-fno-semantic-interposition");
    build.file(unit).opt_level(2).warnings(false).flag("-fwrapv");
    build.define("LUA_USE_POSIX", None).define("_GNU_SOURCE", None);
    // The safe functions of `binding` rely on these assertions.
    build.define("LUA_USE_APICHECK", None).flag("-UNDEBUG");
    Ok(build.try_compile("lua")?)
}

fn sorted_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}
