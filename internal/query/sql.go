package query

import (
	"fmt"
	"strings"
	"time"
)

// number passes a number as a parameter.
func (j *job) number(n int64) string { return j.params.Add("UInt32", fmt.Sprint(n)) }

// numbers passes a list of numbers as a parameter.
func (j *job) numbers(list []int64) string { return j.params.List("UInt32", decimals(list)) }

// asList does the same for AS numbers.
func (j *job) asList(ases []uint32) string { return j.params.List("UInt32", decimals(ases)) }

func decimals[T int64 | uint32](numbers []T) []string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = fmt.Sprint(n)
	}
	return texts
}

// addressList passes addresses as the tables have them.
func (j *job) addressList(addresses []string) string {
	texts := make([]string, len(addresses))
	for i, text := range addresses {
		if texts[i] = text; !strings.Contains(text, ":") {
			texts[i] = "::ffff:" + text
		}
	}
	return j.params.List("IPv6", texts)
}

// literal passes a value that ClickHouse wrote back to it.
func (j *job) literal(text, clickHouseType string) string {
	return fmt.Sprintf("CAST(%s AS %s)", j.params.Add("String", text), clickHouseType)
}

// during is the condition that a row's time lies in the period. The bounds are
// text, which ClickHouse reads as the column's own type: against a DateTime,
// version 26.7 skips DateTime64 parts that lie in the last second.
func (j *job) during(p Period) string {
	moment := func(t int64) string { return j.params.Add("String", unix(t).Format(time.DateTime)) }
	return "time >= " + moment(p.From) + " AND time < " + moment(p.To)
}

// keyAliases returns Key1 and on, which name the columns that traffic is grouped by.
func keyAliases(n int) []string {
	aliases := make([]string, n)
	for i := range aliases {
		aliases[i] = fmt.Sprintf("Key%d", i+1)
	}
	return aliases
}

// keyList is the aliases of t's keys, as a list in SQL.
func (t Traffic) keyList() string { return strings.Join(keyAliases(len(t.By)), ", ") }

func union(statements []string) string { return strings.Join(statements, "\nUNION ALL\n") }

func indent(sql string) string { return "  " + strings.ReplaceAll(sql, "\n", "\n  ") }

// nested writes a statement as a subquery.
func nested(sql string) string { return "(\n" + indent(sql) + "\n)" }
