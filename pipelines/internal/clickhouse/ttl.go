package clickhouse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// TTL is a table's TTL clause. ClickHouse allows one rule that deletes every row
// of an age. That is the retention, whoever wrote it. The rest are the user's.
type TTL struct {
	Retention time.Duration // 0 is for ever
	Rules     []string      // the rest, cut at each comma, as ClickHouse prints them
	Custom    bool          // one of Rules deletes every row, after a time that Weir cannot read
}

var (
	retentionRule = regexp.MustCompile(`^(?:time|toDate(?:Time)?\(time(?:, '[^']*')?\)) \+ toInterval(\w+)\((\d{1,10})\)$`)
	ruleAction    = regexp.MustCompile(` (RECOMPRESS|TO DISK|TO VOLUME|WHERE|GROUP BY) `)
)

const year = 8766 * time.Hour // on average

var intervals = map[string]time.Duration{
	"Second": time.Second, "Minute": time.Minute, "Hour": time.Hour, "Day": day, "Week": 7 * day,
	"Month": year / 12, "Quarter": year / 4, "Year": year,
}

// ParseTTL reads the clause out of the engine_full of system.tables.
func ParseTTL(engine string) (ttl TTL) {
	mask := topLevel(engine)
	start := strings.Index(mask, " TTL ")
	if start < 0 {
		return ttl
	}
	start += len(" TTL ")
	clause, _, _ := strings.Cut(mask[start:], " SETTINGS ")
	grouped := false // from here on, a comma may be one within GROUP BY or SET
	for masked := range strings.SplitSeq(clause, ", ") {
		rule := engine[start:][:len(masked)]
		start += len(masked) + len(", ")
		if d := readRetention(rule); d > 0 && ttl.Retention == 0 {
			ttl.Retention = d
			continue
		}
		ttl.Rules = append(ttl.Rules, rule)
		ttl.Custom = ttl.Custom || !grouped && !ruleAction.MatchString(masked)
		grouped = grouped || strings.Contains(masked, " GROUP BY ")
	}
	return ttl
}

// readRetention returns 0 for a rule of another kind.
func readRetention(rule string) time.Duration {
	m := retentionRule.FindStringSubmatch(rule)
	if m == nil || intervals[m[1]] == 0 {
		return 0
	}
	n, _ := strconv.ParseInt(m[2], 10, 64) // ten digits fit
	return min(time.Duration(n), 200*year/intervals[m[1]]) * intervals[m[1]]
}

// topLevel blanks out whatever is in quotes or brackets, and keeps the length.
func topLevel(sql string) string {
	mask := []byte(sql)
	var depth int
	var quote byte
	var escaped bool
	for i, c := range mask {
		switch {
		case escaped:
			escaped = false
		case quote != 0:
			if escaped = c == '\\'; c == quote {
				quote = 0
			}
		case c == '\'' || c == '`' || c == '"':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case depth == 0:
			continue
		}
		mask[i] = '_'
	}
	return string(mask)
}

// String returns the clause, or "" if there is no rule. The retention comes
// first, where no GROUP BY can take it for a key.
func (t TTL) String() string {
	rules := t.Rules
	if t.Retention > 0 {
		rules = append([]string{fmt.Sprintf("toDateTime(time) + toIntervalSecond(%d)", t.Retention/time.Second)}, rules...)
	}
	if len(rules) == 0 {
		return ""
	}
	return "TTL " + strings.Join(rules, ", ")
}
