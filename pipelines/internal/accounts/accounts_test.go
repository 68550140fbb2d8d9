package accounts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// load gives each account of a file as its name, and its amount for 2 Gbit/s.
func load(t *testing.T, text string) (string, error) {
	c := config.Default()
	c.Billing.Files = []string{filepath.Join(t.TempDir(), "accounts.csv")}
	if err := os.WriteFile(c.Billing.Files[0], []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	all, err := Load(c)
	var got []string
	for _, terms := range all.List {
		a, err := terms.Account()
		if err != nil {
			t.Fatal(err)
		}
		m := billing.NewMeter(a, billing.Period{To: billing.Step}, false)
		m.Add(billing.Reading{In: 75e9, Whole: true}, billing.Reading{})
		got = append(got, terms.Name, *m.Figures(1).Amount)
	}
	return strings.Join(got, " "), err
}

func TestLoadReadsAFileAlikeHoweverItWasSaved(t *testing.T) {
	const want = "Müller 775.00 007 2500.00" // 1500 × 0.35 + 500 × 0.5, and 2000 × 1.25
	for name, text := range map[string]string{
		"clean":      "name,filter,commit,price,overage_price\nMüller,in_if = 1,1500,0.35,0.5\n007,\"in_if in (2, 3)\",,1.250,\n",
		"German":     "\ufeffKonten 2026;;;;\r\n\r\nName;Filter;Commit;Price;Overage Price\r\nMüller;in_if = 1;1.500;0,35 €;0,50 €\r\n;;;;\r\n007;in_if = 2;;1,250 €;\r\n",
		"French":     "sep=;\nPRICE;ACCOUNT;FILTER;COMMIT;OVERAGE\n0,35;Müller;in_if = 1;1\u202f500;0,5\n1,25;007;in_if = 2;;\n",
		"American":   "name,filter,commit,price,overage_price,notes\nMüller,in_if = 1,\"1,500\",$0.35,$0.50,x\n007,in_if = 2,,$1.25,,\n",
		"with units": "name\tfilter\tcommit\tprice\toverage_price\nMüller\tin_if = 1\t1,5 Gbit/s\t3,5E-01\t0,5\n007\tin_if = 2\t\t1,25\t\n",
	} {
		if got, err := load(t, text); got != want || err != nil {
			t.Errorf("%s: %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"name;filter;price\na;in_if = 1;1.250\n":            `:2: "1.250" may have a decimal mark`,
		"name,filter,price\na,in_if = 1,\"1,250\"\n":        `:2: "1,250" may have a decimal mark`,
		"name,filter,price\na,in_if = 1,0,35\n":             ":2: 4 values under a header of 3",
		"name,filter,Commit (Gbit/s)\na,in_if = 1,1\n":      `the column "Commit (Gbit/s)" is not understood`,
		"name,filter,tz\n\na,in_if = 1,Mars/Olympus\n":      `:3: time_zone: "Mars/Olympus"`,
		"name,filter\na,in_iff = 1\n":                       ":2: filter: ",
		"name,filter\na,\n":                                 ":2: the filter is missing",
		"name,filter\n#1 Net,in_if = 1\n":                   ":2: this may be a row or a comment",
		"name,filter\na,in_if = 1\nA,in_if = 2\n":           `:3: name: "A" is used twice`,
		"name,filter\na,in_if = 1 or src_net_name = a\n":    "could count twice",
		"name,filter,source\na,src_net_name = a,counters\n": "counters are of whole interfaces",
		"name,filter\n": "no accounts",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("name;filter;price\na;in_if = 1;1.250\nb;x;0,5\n")
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := parse("a.csv", []byte(text))
		if (err == nil) == (len(entries) == 0) {
			t.Fatalf("%d accounts, and %v", len(entries), err)
		}
	})
}
