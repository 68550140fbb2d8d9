package detect

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/schemas"
)

// policySource is what the plan was made from.
type policySource struct {
	settings *config.Detect
	lists    *[][]enrich.NetworkEntry
}

// refreshPlan makes a new plan if the settings or the networks have changed.
func (d *detector) refreshPlan() {
	now := policySource{&d.env.Live.Current().Detect, d.sources.Metadata.NetworkLists()}
	if now.lists == d.policy.lists && reflect.DeepEqual(now.settings, d.policy.settings) {
		return
	}
	d.policy = now
	plan := detection.NewPlan(policyOf(now.settings, *now.lists))
	if old := d.plan.Swap(plan); old != nil && len(old.Networks()) == len(plan.Networks()) {
		return
	}
	if len(plan.Networks()) == 0 {
		d.env.Log.Info("not looking for attacks, since no network is protected; to start, set detect.networks")
	} else {
		d.env.Log.Info("protecting networks from attacks", "prefixes", len(plan.Networks()))
	}
}

func policyOf(c *config.Detect, lists [][]enrich.NetworkEntry) detection.Policy {
	p := detection.Policy{Host: thresholdsOf(c.Host), Prefix: thresholdsOf(c.Prefix)}
	for _, n := range c.Networks {
		p.Networks = append(p.Networks, n.Prefix)
	}
	for _, list := range lists {
		for _, entry := range list {
			if len(c.Networks) == 0 && (strings.EqualFold(entry.Role, "customer") || strings.EqualFold(entry.Role, "own")) {
				p.Networks = append(p.Networks, entry.Prefix.Masked())
			}
		}
	}
	p.Labels = labelsOf(lists, p.Networks)
	for _, r := range c.Rules {
		for _, n := range r.Networks {
			p.Rules = append(p.Rules, detection.Rule{Within: n.Prefix, Ignore: r.Ignore, Host: thresholdsOf(r.Host), Prefix: thresholdsOf(r.Prefix)})
		}
	}
	return p
}

func thresholdsOf(c config.Thresholds) detection.Thresholds {
	t := detection.Thresholds{
		Overall: detection.Threshold{PPS: float64(c.PPS), BPS: float64(c.BPS)}, Classes: map[string]detection.Threshold{},
	}
	for _, class := range c.Classes {
		t.Classes[class.Class] = detection.Threshold{PPS: float64(class.PPS), BPS: float64(class.BPS)}
	}
	return t
}

// newEngine returns an engine for one goroutine.
func (d *detector) newEngine(plan *detection.Plan, series int, imported bool, now time.Time) *detection.Engine {
	enricher, findRoutes := d.sources.Metadata.NewEnricher(), func([]schemas.Flow) int { return 0 }
	if d.sources.RIB != nil {
		findRoutes = d.sources.RIB.NewReader().Enrich
	}
	return detection.New(detection.Config{
		Plan: plan, ASName: d.sources.Metadata.ASName, QuietTime: d.env.Config.Detect.QuietTime,
		Series: series, Seed: rand.Uint64(), Imported: imported,
		Describe: func(flows []schemas.Flow) {
			enricher.Before(flows)
			findRoutes(flows)
			enricher.After(flows)
		},
	}, now)
}
