//! Each package manager, with no set-up beyond `assent init`.

use std::path::Path;

use super::upstream::{HOST, Upstream};
use crate::support::{Project, dummy_token, install};

const WHEEL: &str = r#"v=${name}-1.0; mkdir -p $v.dist-info simple/$name; echo "value = '$name'" > $name.py
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1.0\n' $name > $v.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $v.dist-info/WHEEL
    touch $v.dist-info/RECORD; w=$v-py3-none-any.whl; python3 -m zipfile -c $w $name.py $v.dist-info
    echo "<a href=\"/$w#sha256=$(sha256sum < $w | cut -c-64)\">$w</a>" > simple/$name/index.html"#;
const UNITTEST: &str = r#"printf 'import unittest, warm\nclass T(unittest.TestCase):\n    def test(self): self.assertTrue(warm.value)\n' > test_it.py
    echo .venv > .gitignore"#;

/// Scripts, in which `$REGISTRY` is the mock's address.
struct Manager<'a> {
    /// Puts the package `$name` into the current folder, which the mock serves.
    publish: &'a str,
    /// The user saves `$TOKEN` in their settings, and starts a project that uses `warm`.
    user: &'a str,
    /// The agent adds `fresh`, and builds with both.
    agent: &'a str,
    /// How the names of package files end.
    archive: &'a str,
    /// The user's caches and build folders.
    untouched: &'a str,
}

impl Manager<'_> {
    fn check(&self, mut project: Project) {
        let _upstream = Upstream::start(&mut project);
        let (token, registry) = (dummy_token(), format!("REGISTRY=https://{HOST}"));
        let publish = format!("cd ../upstream/public; for name in warm fresh; do ({}); done", self.publish);
        project.sh(&format!("{registry}; {publish}"));
        project.sh(&format!("{registry}; TOKEN={token}; {}; grep -rq $TOKEN ~", self.user));
        project.assent(&["init"]).exits(0).says(HOST);
        project.sh("git add -A; git commit -qm start; : > ../upstream/requests");
        let listing = format!("find {} -printf '%p %s %T@\\n' | sort", self.untouched);
        let before = project.sh(&listing);

        let look = format!("if env | grep {token} || grep -rs {token} ~; then exit 1; fi");
        let ran = project.agent(&format!("{look}\n{}", self.agent)).exits(0).says("tests_pass: pass").says("landed");
        assert!(!ran.stderr.contains("refused") && !ran.stderr.contains("left out"), "{}", ran.stderr);
        let requests = project.read("../upstream/requests").unwrap();
        let fetched = |name| requests.lines().any(|url| url.contains(name) && url.ends_with(self.archive));
        assert!(fetched("fresh") && !fetched("warm"), "{requests}");
        assert_eq!(project.sh(&listing), before);
        project.sh("chmod -R u+rwX ..");
    }
}

#[test]
fn cargo_under_rustup() {
    let mut project = Project::new(&[(".gitignore", "target\n")]);
    let rustup = Path::new(env!("CARGO_HOME")).join("bin/rustup");
    project.sh(&format!(
        "mkdir -p ~/.cargo/bin; cd ~/.cargo/bin; cp {} .; for tool in cargo rustc rustdoc; do ln -s rustup $tool; done",
        rustup.display()
    ));
    project.set("PATH", format!("{}/.cargo/bin:/usr/local/bin:/usr/bin:/bin", project.home.display()));
    project.set("RUSTUP_HOME", env!("RUSTUP_HOME"));
    project.set("RUSTUP_TOOLCHAIN", env!("RUSTUP_TOOLCHAIN"));
    Manager {
        publish: r#"v=$name-1.0.0; index=$(echo $name | sed -E 's|(..)(..).*|\1/\2|'); mkdir -p $v/src $index
            printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $name > $v/Cargo.toml
            echo 'pub const N: u8 = 1;' > $v/src/lib.rs; tar czf $name.crate $v; sum=$(sha256sum < $name.crate | cut -c-64)
            printf '{"name":"%s","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}\n' $name $sum > $index/$name
            echo '{"dl":"https://downloads.example.com/{crate}.crate"}' > config.json"#,
        user: r#"printf '[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+%s/"\n' $REGISTRY > ~/.cargo/config.toml
            printf '[registry]\ntoken = "%s"\n' $TOKEN > ~/.cargo/credentials.toml
            cargo init -q --bin --vcs none; echo 'warm = "1"' >> Cargo.toml; cargo build -q
            test -d target/debug/incremental"#,
        agent: r#"test ! -e target/debug/incremental
            cargo build -v 2>&1 | grep 'Fresh warm'; cargo clean; echo 'fresh = "1"' >> Cargo.toml
            echo 'fn main() { assert_eq!(warm::N, fresh::N) }' > src/main.rs; cargo run"#,
        archive: ".crate",
        untouched: "~/.cargo/registry target",
    }
    .check(project);
}

#[test]
fn npm() {
    Manager {
        publish: r#"mkdir -p package; echo "exports.n = 1" > package/index.js
            printf '{"name":"%s","version":"1.0.0"}' $name > package/package.json; tar czf $name.tgz package
            sum=$(openssl dgst -sha512 -binary $name.tgz | base64 -w0)
            printf '{"name":"%s","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"%s","version":"1.0.0",
                "dist":{"tarball":"%s","integrity":"sha512-%s"}}}}' $name $name $REGISTRY/$name.tgz $sum > $name"#,
        user: r#"printf 'registry=%s/\n%s/:_authToken=%s\n' $REGISTRY ${REGISTRY#https:} $TOKEN > ~/.npmrc
            echo '{"scripts":{"test":"node index.js"}}' > package.json; echo node_modules > .gitignore
            echo 'require("warm")' > index.js; npm install warm"#,
        agent: r#"npm test; rm -rf node_modules && npm ci; npm install fresh; echo 'require("fresh")' >> index.js; npm test"#,
        archive: ".tgz",
        untouched: "~/.npm/_cacache node_modules",
    }
    .check(Project::new(&[]).unprivileged());
}

#[test]
fn pip() {
    let user = format!(
        r#"mkdir -p ~/.config/pip; printf '[global]\nindex-url = https://a:%s@{HOST}/simple\n' $TOKEN > ~/.config/pip/pip.conf
        {UNITTEST}; echo warm > requirements.txt; python3 -m venv .venv; .venv/bin/pip install -r requirements.txt"#
    );
    Manager {
        publish: WHEEL,
        user: &user,
        agent: "echo fresh >> requirements.txt; .venv/bin/pip install --force-reinstall -r requirements.txt
            echo 'import fresh' >> test_it.py; .venv/bin/python -m unittest",
        archive: ".whl",
        untouched: "~/.cache/pip .venv",
    }
    .check(Project::new(&[]).unprivileged());
}

#[test]
fn uv() {
    let mut project = Project::new(&[]).unprivileged();
    let programs = project.home.join(".local/bin");
    install(concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/uv/bin/uv").as_ref(), &programs.join("uv"));
    project.set("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", programs.display()));
    let user = format!(
        r#"mkdir -p ~/.config/uv; printf '[[index]]\nurl = "https://a:%s@{HOST}/simple"\ndefault = true\n' $TOKEN > ~/.config/uv/uv.toml
        {UNITTEST}; uv init -q --bare; uv add -q warm"#
    );
    Manager {
        publish: WHEEL,
        user: &user,
        agent: "rm -rf .venv; uv add fresh; echo 'import fresh' >> test_it.py; uv run python -m unittest",
        archive: ".whl",
        untouched: "~/.cache/uv .venv",
    }
    .check(project);
}

#[test]
fn go() {
    Manager {
        publish: r#"m=example.com/$name; mkdir -p $m/@v $m@v1.0.0; echo "module $m" | tee $m/@v/v1.0.0.mod > $m@v1.0.0/go.mod
            echo "package $name; const N = 1" > $m@v1.0.0/n.go; echo v1.0.0 > $m/@v/list; echo '{"Version":"v1.0.0"}' > $m/@v/v1.0.0.info
            python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [*map(z.write, sys.argv[2:])]; z.close()' $m/@v/v1.0.0.zip $m@v1.0.0/*"#,
        user: r#"go env -w GOPROXY=$REGISTRY GOSUMDB=off; echo "machine ${REGISTRY#https://} login a password $TOKEN" > ~/.netrc
            go mod init shop; echo 'package shop; import "example.com/warm"; const A = warm.N' > a.go; go mod tidy; go build"#,
        agent: r#"echo 'package shop; import "example.com/fresh"; const B = fresh.N' > b.go; go mod tidy; go build"#,
        archive: ".zip",
        untouched: "~/go/pkg/mod ~/.cache/go-build -type f",
    }
    .check(Project::new(&[]).unprivileged());
}

/// The packages are parent models, since Maven builds a jar only with plugins from a real registry.
#[test]
fn maven() {
    Manager {
        publish: r#"id() { echo "<groupId>com.example</groupId><artifactId>$1</artifactId><version>1</version>"; }
            [ $name = warm ] || parent="<parent>$(id warm)</parent>"; mkdir -p com/example/$name/1; cd com/example/$name/1
            echo "<project><modelVersion>4.0.0</modelVersion>$parent$(id $name)<packaging>pom</packaging></project>" > $name-1.pom
            sha1sum < $name-1.pom | cut -c-40 > $name-1.pom.sha1"#,
        user: r#"mkdir -p ~/.m2/repository/com/example; cp -r ../upstream/public/com/example/warm ~/.m2/repository/com/example
            echo "<settings><servers><server><id>m</id><username>a</username><password>$TOKEN</password></server></servers>
                <mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>$REGISTRY</url></mirror></mirrors></settings>" > ~/.m2/settings.xml
            sed 's/fresh/shop/' ../upstream/public/com/example/fresh/1/*.pom > pom.xml"#,
        agent: "sed -i s/warm/fresh/ pom.xml; mvn -B test",
        archive: ".pom",
        untouched: "~/.m2",
    }
    .check(Project::new(&[]).unprivileged());
}
