//! The secret scan and the detector of weakened tests, which read whatever an agent writes.

use assent_core::Digest;
use assent_fuzz::fuzz;
use assent_secrets::{redact, scan};

const TESTS: [(&str, &str); 7] = [
    (
        "tests/test_a.py",
        "import pytest\ndef same(a, b):\n    assert a == b\nclass TestA:\n    @pytest.mark.parametrize('n', [1, 2])\n    \
         def test_a(self, n):\n        '''>>> f(1)\n        2'''\n        for m in range(3):\n            \
         same(f(n, m)[0:1], f\"{n}é\" * 2)\n        with pytest.raises(KeyError):\n            g(-1 // 2, 1 << 3)\n",
    ),
    (
        "tests/a.rs",
        "/// ```\n/// assert!(f(1));\n/// ```\nmacro_rules! m { ($a:expr) => { assert!($a) } }\n#[test]\n\
         #[should_panic(expected = \"é\")]\nfn a() { for (n, s) in [(1, r#\"a\"#)] { assert_eq!(f(n % 2).unwrap(), s); m!(n < 0x10); } }\n",
    ),
    (
        "a.test.ts",
        "describe('a', () => { it.each([[1, 2]])('b %d', async (a, b) => { try { expect(await f(`${a}é`)).not.toBeCloseTo(b / 3, 2) } \
         finally { expect(g).toMatch(/a+/) } }) })\n",
    ),
    (
        "a_test.go",
        "package a\nfunc TestA(t *testing.T) {\n for _, c := range []struct{ n int }{{1}, {2}} {\n  t.Run(\"é\", func(t *testing.T) {\n   \
         if got := f(c.n); got != c.n*2 { t.Errorf(\"%d\", got) }\n  })\n }\n}\n",
    ),
    (
        "src/test/java/ATest.java",
        "class ATest { @ParameterizedTest @CsvSource({\"1, é\"}) void a(int n, String s) { assertThat(f(n)).hasSize(2).contains('a'); \
         assertEquals(1.5, g(s), 1e-3); } }\n",
    ),
    (
        "pyproject.toml",
        "[tool.pytest.ini_options]\naddopts = \"-x --cov-fail-under=90 -k 'not é'\"\ntestpaths = [\"tests\"]\n",
    ),
    (
        "package.json",
        r#"{"scripts": {"test": "jest --ci && tsc"}, "jest": {"coverageThreshold": {"global": {"lines": 90}}}}"#,
    ),
];

/// Of a provider's shape, and made here so that no file holds one.
fn token() -> String {
    let letter = |byte: u8| char::from(if byte < 128 { b'a' } else { b'A' } + byte % 26);
    ["gh", "p_7"].concat() + &Digest::of("fuzz").0.into_iter().chain(*b"4z9").map(letter).collect::<String>()
}

#[test]
fn a_secret_is_found_and_masked_whatever_follows_it() {
    let value = format!("{:.24}", Digest::of("value"));
    let seeds = [
        "db = connect(\"postgres://a:VALUE@example.com:5432/é?sslmode=require\", password='VALUE')",
        "curl -u a:VALUE -H 'Authorization: Bearer VALUE' --token=VALUE\nmysql -pVALUE\nmachine a login b password VALUE",
        "const a = \"VALUE\"; const key = a + '\\x41\\u00e9%41' + `${a}`; bytes = [0x41, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75];",
        "name,secret\na,VALUE\n<add key=\"api_key\" value=\"VALUE\"/>\n- name: API_TOKEN\n  value: |\n    VALUE\n",
        "data: cGFzc3dvcmQ6IGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6\n-----BEGIN A KEY-----\nVALUE\n-----END A KEY-----",
    ];
    let token = token();
    fuzz(600, &seeds.map(|seed| seed.replace("VALUE", &value)), move |bytes| {
        let found =
            |path, before, after| scan(&[assent_secrets::FileChange { path, before, after: Some(after) }], b"salt");
        let planted = [format!("{token}\n").as_bytes(), bytes].concat();
        for path in ["src/a.py", "deploy.yaml"] {
            assert!(!found(path, None, &planted).is_ok_and(|findings| findings.is_empty()));
            let lines = found(path, None, bytes).unwrap_or_default().into_iter().map(|finding| finding.line);
            assert!(lines.max() <= Some(bytes.len() + 1));
        }
        assert!(!redact(&String::from_utf8_lossy(&planted)).contains(&token));
        true
    });
}

/// The first line names the file.
#[test]
fn any_test_file_is_compared_and_saving_it_another_way_weakens_nothing() {
    fuzz(400, &TESTS.map(|(path, text)| format!("{path}\n{text}")), |bytes| {
        let Some(((path, old), new)) =
            TESTS.iter().find_map(|test| Some((test, bytes.strip_prefix(test.0.as_bytes())?)))
        else {
            return false;
        };
        let compare = |before: &[u8], after: &[u8]| {
            let compared = assent_weakening::compare(&[assent_weakening::FileChange {
                path,
                before: Some(before),
                after: Some(after),
            }]);
            compared.inspect_err(|error| assert!(!error.reason.contains("crashed"))).ok()
        };
        assert_eq!(
            compare(new, &[b"\xef\xbb\xbf", new].concat()).filter(|_| new.starts_with(b"\n")).unwrap_or_default(),
            []
        );
        compare(old.as_bytes(), new).and(compare(new, old.as_bytes())).is_some()
    });
}
