/// Reading a large cluster is mostly allocation, on one thread, of what another frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    kubectl_placement::run()
}
