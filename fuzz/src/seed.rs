//! Gives each target's corpus its valid inputs to start from.

fn main() -> std::io::Result<()> {
    let targets = [
        hoodoo_fuzz::formats::targets(),
        #[cfg(feature = "parquet")]
        hoodoo_fuzz::pages::targets(),
        #[cfg(feature = "engine")]
        hoodoo_fuzz::checkpoints::targets(),
    ];
    for (name, _, seeds) in targets.into_iter().flatten() {
        let folder = format!("{}/corpus/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::create_dir_all(&folder)?;
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(format!("{folder}/seed-{number}"), seed)?;
        }
    }
    Ok(())
}
