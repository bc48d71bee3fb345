/// Reading a large cluster is mostly allocation, on one thread, of what another frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let status = kubectl_placement::run();
    let _ = std::io::Write::flush(&mut std::io::stdout());
    // An ordinary exit would first have the allocator hand its memory back, piece by piece.
    signal_hook::low_level::exit(status.into())
}
