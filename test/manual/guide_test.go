package manual

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weirflow/weir/internal/weirtest"
)

// answers has a pattern for what each of the guide's commands must print, by
// the start of the command. The longest start that fits counts.
var answers = map[string]string{
	"init":                `Wrote weir.yaml`,
	"version":             `^weir `,
	"config check":        `The config is valid`,
	"status":              `Setup`,
	"status problems":     `mitigation peer .* session is down`,
	"status drops":        `past_retention`,
	"status exporters":    `ams +127\.0\.0\.2 `,
	"replay":              `\d\d:00`,
	"import":              `(?m)^(-|edge1/\S+) .* (240|4)$`,
	"decode":              `"dst_addr":"8\.8\.8\.8"`,
	"top out_if_provider": `Cogent`,
	"top src_as":          `15169`,
	"top dst_as":          `15169`,
	"top src_addr/24":     `8\.8\.8\.0/24`,
	"top src_net_name":    `acme +acme +8\.8\.8\.8 +443`,
	"top in_if_provider":  `acme +Cogent`,
	"query":               `15169`,
	"interfaces":          `et-0/0/3`,
	"coverage":            `127\.0\.0\.1`,
	"route":               `\* +8\.8\.8\.0/24 .*\[174,15169\]`,
	"moved":               `moved_bps`,
	"bill":                `(?s)acme.*650\.00.*cogent.*240\.00`,
	"bill acme":           `,2000000000,1000000000`,
	"attacks":             `peak_bps`,
	"attacks block":       `203\.0\.113\.250`,
	"attacks rules":       `udp from port 123 to 203\.0\.113\.250`,
	"attacks unblock":     `203\.0\.113\.250`,
	"attacks log":         `a test`,
	"whatif":              `et-0/0/2 +(Lumen|8\.8\.8\.0/24)`,
	"nat":                 `100\.64\.9\.9`,
	"spoofing":            `reserved`,
	"overlay peers":       `(?m)^ams +default .*\n^default +ams `,
	"overlay certs":       `ca\.pem`,
}

// needsMore reports whether a command needs root or a cluster, which the test lacks.
func needsMore(command string) bool {
	return strings.HasPrefix(command, "sudo ") || strings.Contains(command, "cluster.yaml")
}

// reader does what the guide says, in one folder and on one deployment.
type reader struct {
	*testing.T
	site     *weirtest.Site
	up       *weirtest.Process
	examples *strings.Replacer // turns the guide's addresses and dates into the test's
	config   map[string]any    // what weir.yaml holds
	input    string            // for a command that reads a pipe
	ran      map[string]bool
}

func TestGuideWorksAsWritten(t *testing.T) {
	weirtest.Binary(t)
	pages, now := guidePages(), time.Now().UTC()
	t.Chdir(t.TempDir())
	month := time.Date(now.Year(), now.Month()-2, 15, 12, 0, 0, 0, time.UTC) // long over, so that it can be closed
	overlay := weirtest.FreeAddress(t)
	r := &reader{
		T: t, ran: map[string]bool{},
		// Whatever the pages say, nothing listens or connects beyond loopback.
		site: weirtest.NewSite(t, "kafka.partitions=1", "collect.allow=127.0.0.0/8", "collect.forward=[]", "detect.webhooks=[]",
			"detect.mitigation.peers=[{address: '"+weirtest.FreeAddress(t)+"'}]", "http.cert_file=", "http.key_file="),
		examples: strings.NewReplacer("192.0.2.1", router, `":7400"`, overlay, "core.example.net:7400", overlay,
			"--month 2026-11", month.Format("--month 2006-01"), "2026-12-24T14:00:05+01:00", now.Format(time.RFC3339)),
	}
	r.getStarted(blocksOf("getting-started.md", pages["getting-started.md"]))
	delete(pages, "getting-started.md")

	// The other pages need one restart between them.
	for _, page := range []string{"billing.md", "attacks.md", "customers.md", "sites.md", "production.md"} {
		for _, b := range blocksOf(page, pages[page]) {
			if b.language == "yaml" {
				r.follow(b)
			}
		}
	}
	r.run("weir overlay certs --dir certs default ams")
	r.up.Stop()
	r.run("weir up --config weir.yaml")
	sendRoutes(t, r.site.BMP)
	sendNATEvent(t, r.site.Flows, now.Add(-time.Minute))
	r.input = nfdumpHistory(month, now.Truncate(time.Hour).Add(-2*time.Hour))
	save(t, "flows.json", r.input)
	saveIPFIXFile(t, now.Truncate(time.Hour).Add(-50*time.Minute)) // after the history, since imports must not overlap

	r.followCommands("history.md", pages["history.md"])
	r.site.Await("SELECT sum(bytes) FROM flows_5m WHERE time < now() - INTERVAL 20 DAY", fmt.Sprint(60*22_500_000_000))
	for _, page := range slices.Sorted(maps.Keys(pages)) {
		r.followCommands(page, pages[page])
	}
	r.askAsTheCustomer(pages["customers.md"])
}

// getStarted plays the router's part of each step, and checks that `weir status` asks for that step.
func (r *reader) getStarted(blocks []block) {
	enter := map[string]func(){
		"2. Give the sampling rate": func() {
			sendFlows(r.T, router, r.site.Flows)
			r.awaitStatus("Setup, step 2 of 5:\n127.0.0.1 gives no sampling rate.")
		},
		"3. Name the interfaces": func() { r.awaitStatus("Setup, step 3 of 5:\n127.0.0.1 has no name for 3 of its 3 interfaces") },
		"4. Classify the interfaces": func() {
			enrich := r.config["enrich"].(map[string]any)
			rules := enrich["classifiers"]
			delete(enrich, "classifiers")
			r.saveConfig()
			r.awaitStatus(`Setup, step 4 of 5:` + "\n" + `edge1 has no boundary for 3 of its 3 interfaces, such as et-0/0/1, whose description is "Transit: Cogent".`)
			enrich["classifiers"] = rules
			r.saveConfig()
			r.awaitStatus("Setup, step 5 of 5:")
		},
		"5. Send routes": func() { sendRoutes(r.T, r.site.BMP) },
	}
	for _, b := range blocks {
		if act := enter[b.heading]; act != nil {
			act()
			delete(enter, b.heading)
		}
		r.follow(b)
	}
	if len(enter) > 0 {
		r.Fatalf("the page lacks the steps %q", slices.Sorted(maps.Keys(enter)))
	}
}

func (r *reader) follow(b block) {
	switch text := r.examples.Replace(b.text); {
	case b.language == "text":
		r.awaitStatus(strings.TrimSpace(text))
	case b.language == "yaml" && b.file() != "weir.yaml":
		save(r.T, b.file(), text)
	case b.language == "yaml":
		if r.config == nil {
			r.config = parseYAML(r.T, must(os.ReadFile("weir.yaml")))
		}
		merge(r.config, parseYAML(r.T, []byte(text)))
		r.saveConfig()
	}
	for _, command := range b.commands() {
		r.run(command)
	}
}

// followCommands runs those of a page's commands that no other page has run.
func (r *reader) followCommands(page, text string) {
	for _, b := range blocksOf(page, text) {
		for _, command := range b.commands() {
			if !r.ran[command] && !needsMore(command) {
				r.run(command)
			}
		}
	}
}

func (r *reader) run(command string) {
	r.ran[command] = true
	args := arguments(r.examples.Replace(command))
	if args[0] == "up" && slices.Contains(args, "ams.yaml") {
		edge := weirtest.NewSite(r.T, "kafka.partitions=1")
		edge.Start(args...)
		sendFlows(r.T, "127.0.0.2", edge.Flows)
		return
	} else if args[0] == "up" {
		r.up = r.site.Start(args...)
		return
	}
	start := ""
	for known := range answers {
		if strings.HasPrefix(command+" ", "weir "+known+" ") && len(known) > len(start) {
			start = known
		}
	}
	if start == "" {
		r.Fatalf("add what `%s` should print to answers", command)
	}
	// Flows take a moment to be stored, and a detector to become active.
	weirtest.Eventually(r.T, func() error {
		cmd := r.site.Command(r.Context(), args...)
		cmd.Stdin = strings.NewReader(r.input)
		out, err := cmd.CombinedOutput()
		if err != nil || !regexp.MustCompile(answers[start]).Match(out) {
			return errors.Join(err, fmt.Errorf("`%s` should print %s, and gives:\n%s", command, answers[start], out))
		}
		r.Logf("$ %s\n%.1500s", command, out)
		return nil
	})
}

func (r *reader) awaitStatus(want string) {
	weirtest.Eventually(r.T, func() error {
		if got := r.site.Try("status"); !strings.Contains(got.Stdout, want) {
			return fmt.Errorf("weir status lacks %q:\n%s%s", want, got.Stdout, got.Stderr)
		}
		return nil
	})
}

// askAsTheCustomer makes the page's request, with its token and without.
func (r *reader) askAsTheCustomer(page string) {
	curl := regexp.MustCompile(`curl -H 'Authorization: (.*)' 'https://[^/]*(.*)'`).FindStringSubmatch(page)
	for authorization, want := range map[string]int{curl[1]: http.StatusOK, "": http.StatusUnauthorized} {
		request := must(http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.site.HTTP+curl[2], nil))
		request.Header.Set("Authorization", authorization)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			r.Fatal(err)
		}
		body := must(io.ReadAll(response.Body))
		if _ = response.Body.Close(); response.StatusCode != want {
			r.Errorf("%q gets %s: %s", authorization, response.Status, body)
		}
	}
}

func (r *reader) saveConfig() { save(r.T, "weir.yaml", string(must(yaml.Marshal(r.config)))) }

func parseYAML(t *testing.T, text []byte) (tree map[string]any) {
	if err := yaml.Unmarshal(text, &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

// merge adds an example's lines to the sections that a config has already.
func merge(config, example map[string]any) {
	for key, value := range example {
		section, has := config[key].(map[string]any)
		if more, isSection := value.(map[string]any); has && isSection {
			merge(section, more)
		} else {
			config[key] = value
		}
	}
}
