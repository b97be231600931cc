fn main() -> std::process::ExitCode {
    goalgate::cli::main()
}
