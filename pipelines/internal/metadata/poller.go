package metadata

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

const (
	maxPolling   = 32      // at once
	maxExporters = 1 << 16 // that are followed at once
	// retryAfter is the wait after a first failure, and before an early poll for an unlisted interface.
	retryAfter     = 30 * time.Second
	jobTimeout     = 10 * time.Minute
	startupTimeout = 20 * time.Second
	listInterval   = 10 * time.Minute
)

// job is one thing to fetch and put in the cache.
type job struct {
	key      string
	settings any // a change ends the wait after a failure
	interval time.Duration
	wanted   time.Time // when a flow last named an interface that its document lacks
	fetch    func(context.Context) (any, error)
	failure  status.Problem // What is followed by the error
}

// attempt is the history of a job in this process.
type attempt struct {
	settings any
	started  time.Time
	running  bool
	failures int
}

// due says whether to start a job, given when any process last did it.
func (a *attempt) due(j *job, fetched, now time.Time) bool {
	if a.running {
		return false
	}
	if !a.started.IsZero() && !reflect.DeepEqual(a.settings, j.settings) {
		return true
	}
	wait, last := j.interval, fetched
	if a.started.After(last) {
		last = a.started
	}
	if a.failures > 0 && !fetched.After(a.started) {
		wait = min(wait, retryAfter<<min(a.failures-1, 8))
	} else if j.wanted.After(last) {
		wait = min(wait, retryAfter)
	}
	return now.Sub(last) >= wait
}

type activity struct{ lastFlow, lastUnlisted time.Time }

// poller fetches the lists of networks and exporters, and polls the exporters whose flows this
// process handles. An exporter's flows go to one worker, so it has one poller.
type poller struct {
	service *Service
	polls   *prometheus.CounterVec
	wake    chan struct{}

	mu        sync.Mutex // never held during I/O
	exporters map[schemas.ExporterID]activity
	attempts  map[string]*attempt
	running   int
}

func newPoller(m *Service) *poller {
	return &poller{
		service: m,
		polls: m.telemetry.NewCounterVec("weir_enrich_polls_total",
			"Polls of exporters and fetches of lists, by source (snmp, gnmi, http, inventory or as_names) and result (ok or failed).", "source", "result"),
		wake:      make(chan struct{}, 1),
		exporters: map[schemas.ExporterID]activity{},
		attempts:  map[string]*attempt{},
	}
}

func (p *poller) seen(id schemas.ExporterID, unlistedInterface bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a, known := p.exporters[id]
	if !known && len(p.exporters) >= maxExporters {
		return
	}
	if a.lastFlow = time.Now(); unlistedInterface {
		a.lastUnlisted = a.lastFlow
	}
	if p.exporters[id] = a; !known {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// AwaitsFirstPoll reports whether an exporter's flows would still lack what a poll
// is about to tell: a target covers it, and has neither answered, to any worker,
// nor failed. It starts that poll, and never blocks.
func (m *Service) AwaitsFirstPoll(id schemas.ExporterID) bool {
	return m.anyUnpolled(id, func(key string) bool { return m.poller.expects(id, key) })
}

// LacksFirstPoll reports whether a target covers an exporter and has never answered.
func (m *Service) LacksFirstPoll(id schemas.ExporterID) bool {
	return m.anyUnpolled(id, func(string) bool { return true })
}

func (m *Service) anyUnpolled(id schemas.ExporterID, fits func(key string) bool) bool {
	c := &m.live.Current().Enrich
	if m.poller == nil || len(c.SNMP.Targets)+len(c.GNMI.Targets) == 0 {
		return false
	}
	for _, j := range []*job{m.snmpJob(c, id), gnmiJob(c, id)} {
		if j != nil && !m.hasDevice(j.key) && fits(j.key) {
			return true
		}
	}
	return false
}

// expects reports whether a job will be done, and has not failed yet.
func (p *poller) expects(id schemas.ExporterID, key string) bool {
	p.seen(id, false)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, followed := p.exporters[id]
	return followed && (p.attempts[key] == nil || p.attempts[key].failures == 0)
}

func (p *poller) run(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-p.wake:
		}
		c := &p.service.live.Current().Enrich
		all := slices.Concat(listJobs(c), asNameJobs(c), p.deviceJobs(c))
		p.forgetOthers(all)
		for _, j := range all {
			if p.claim(j) {
				jobs.Go(func() { p.do(ctx, j, jobTimeout) })
			}
		}
	}
}

// fetchMissingLists gives the first flows their networks and inventory, if the sources answer soon.
func (p *poller) fetchMissingLists(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for _, j := range listJobs(&p.service.live.Current().Enrich) {
		if p.service.cache.Fetched(j.key).IsZero() && p.claim(j) {
			jobs.Go(func() { p.do(ctx, j, startupTimeout) })
		}
	}
}

func (p *poller) claim(j *job) bool {
	fetched, now := p.service.cache.Fetched(j.key), time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attempts[j.key] == nil {
		p.attempts[j.key] = &attempt{}
	}
	a := p.attempts[j.key]
	if p.running >= maxPolling || !a.due(j, fetched, now) {
		return false
	}
	a.settings, a.started, a.running = j.settings, now, true
	p.running++
	return true
}

func (p *poller) do(ctx context.Context, j *job, timeout time.Duration) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	started := time.Now()
	document, err := j.fetch(limited)
	if err == nil {
		err = p.service.cache.Put(limited, j.key, started, document)
	}
	if ctx.Err() != nil {
		return
	}
	kind, _, _ := strings.Cut(j.key, "/")
	if err == nil {
		p.polls.WithLabelValues(kind, "ok").Inc()
		p.service.setProblems(j.key)
	} else {
		p.polls.WithLabelValues(kind, "failed").Inc()
		problem := j.failure
		problem.What += err.Error()
		p.service.setProblems(j.key, problem)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.attempts[j.key]
	if a.failures++; err == nil {
		a.failures = 0
	}
	a.running = false
	p.running--
}

// forgetOthers drops the history and problems of jobs that there no longer are.
func (p *poller) forgetOthers(jobs []*job) {
	current := map[string]bool{}
	for _, j := range jobs {
		current[j.key] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, a := range p.attempts {
		if !current[key] && !a.running {
			delete(p.attempts, key)
			p.service.setProblems(key)
		}
	}
}

// active returns the exporters that have sent flows lately.
func (p *poller) active(within time.Duration) map[schemas.ExporterID]activity {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.exporters, func(_ schemas.ExporterID, a activity) bool { return time.Since(a.lastFlow) > within })
	return maps.Clone(p.exporters)
}
