//! Rewrites the `cc` flag spellings that clap cannot parse.

use std::ffi::OsString;

/// Returns the command line with `-shared`, `-std=` and a bare `-O` in clap's syntax. It drops the flags that request
/// position-independent code, because all generated code is position-independent.
pub fn normalise_arguments() -> Vec<OsString> {
    let mut arguments = std::env::args_os();
    let mut normalised = Vec::new();
    while let Some(argument) = arguments.next() {
        match argument.as_encoded_bytes() {
            b"--" => {
                normalised.push(argument);
                normalised.extend(&mut arguments);
            }
            b"--cxx-flag" => {
                normalised.push(argument);
                normalised.extend(arguments.next());
            }
            b"-fPIC" | b"-fpic" | b"-fPIE" | b"-fpie" | b"-pie" => {}
            b"-O" => normalised.push("-O1".into()),
            flag if flag == b"-shared" || flag.starts_with(b"-std=") => {
                normalised.push(OsString::from_iter(["-".into(), argument]));
            }
            _ => normalised.push(argument),
        }
    }
    normalised
}
