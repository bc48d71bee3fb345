fn main() -> std::process::ExitCode {
    kubectl_placement::run()
}
