package weirtest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Get fetches a path from the process's HTTP listener. Any status but 200 is an error.
func (p *Process) Get(path string) (string, error) {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get("http://" + p.HTTP + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metric sums the series of one metric that have all the labels, each written
// as name="value".
func (p *Process) Metric(name string, labels ...string) float64 {
	p.tb.Helper()
	page, err := p.Get("/metrics")
	if err != nil {
		p.tb.Fatal(err)
	}
	var sum float64
	for line := range strings.Lines(page) {
		match := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			match = match && strings.Contains(line, label)
		}
		if !match {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			p.tb.Fatal(err)
		}
		sum += value
	}
	return sum
}

// AwaitMetric waits until Metric returns want.
func (p *Process) AwaitMetric(want float64, name string, labels ...string) {
	p.tb.Helper()
	Eventually(p.tb, func() error {
		if got := p.Metric(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}
