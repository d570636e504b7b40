//! The Debian package, unpacked away from the checkout.

use std::process::Command;

use crate::harness::{Project, assert_has, repository};

#[test]
#[ignore = "needs dpkg-dev"]
fn the_package_holds_a_binary_that_starts_a_project() {
    let project = Project::empty();
    let script = "deb=$(\"$0\" \"$1\" .) && dpkg-deb --field \"$deb\" && dpkg-deb --extract \"$deb\" root &&
                  cat root/usr/lib/systemd/system/deltachain@.service root/usr/share/doc/deltachain/docs/tutorial.md &&
                  root/usr/bin/deltachain -C sales init && root/usr/bin/deltachain -C sales run nightly";
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script])
        .arg(repository().join("packaging/build-deb"))
        .arg(env!("CARGO_BIN_EXE_deltachain"));
    let output =
        shell.current_dir(project.path("")).env("DPKG_DEB_COMPRESSOR_TYPE", "none").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let version = format!("Version: {}\n", env!("CARGO_PKG_VERSION"));
    assert_has(
        &String::from_utf8(output.stdout).unwrap(),
        &[&version, "libc6", "ExecStart=/usr/bin/deltachain"],
    );
}
