//! Certificates for tests of TLS.

use std::fs;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

/// An authority in `ca.pem`, and in `cert.pem` and `key.pem` one identity that it has signed.
pub struct Authority {
    dir: TempDir,
    files: [String; 3],
}

impl Authority {
    pub fn generate() -> Authority {
        let dir = TempDir::new().unwrap();
        let files = ["cert.pem", "key.pem", "ca.pem"]
            .map(|name| dir.path().join(name).display().to_string());
        let authority = Authority { dir, files };
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, authority.path(""));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &issuer).unwrap();
        fs::write(authority.path("ca.pem"), issuer.pem()).unwrap();
        fs::write(authority.path("cert.pem"), certificate.pem()).unwrap();
        // CRLF, as a file that was copied from another system may have.
        fs::write(authority.path("key.pem"), key.serialize_pem().replace('\n', "\r\n")).unwrap();
        authority
    }

    /// The arguments that give a server the identity, and make it trust the authority.
    pub fn arguments<'a>(&'a self, extra_args: &[&'a str]) -> Vec<&'a str> {
        let [cert, key, ca] = &self.files;
        [&["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", ca], extra_args]
            .concat()
    }

    /// Runs the `openssl` program among the files.
    #[track_caller]
    pub fn openssl(&self, line: &str) {
        let mut command = Command::new("openssl");
        let output = command.args(line.split_whitespace()).current_dir(&self.dir).output();
        let output = output.expect("openssl should be installed");
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }
}
