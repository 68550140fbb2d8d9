package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// namedSubjects is how many alike problems stay apart, and how many a summary names.
const namedSubjects = 3

// Summarize joins the problems that many subjects of one kind, such as exporters,
// have alike: those with the same advice. The order stays.
func Summarize(problems []Problem) []Problem {
	type likeness struct{ kind, advice string }
	likenessOf := func(p Problem) likeness {
		kind, _, _ := strings.Cut(p.Subject, " ")
		return likeness{kind, p.Advice}
	}
	alike := map[likeness][]Problem{}
	for _, p := range problems {
		alike[likenessOf(p)] = append(alike[likenessOf(p)], p)
	}
	summary := []Problem{}
	for _, p := range problems {
		like := likenessOf(p)
		switch all := alike[like]; {
		case len(all) <= namedSubjects || p.Subject == all[0].Subject && p.Subject == all[len(all)-1].Subject:
			summary = append(summary, p)
		case p == all[0]:
			var names []string
			for _, one := range all[:namedSubjects] {
				names = append(names, strings.TrimPrefix(one.Subject, like.kind+" "))
			}
			p.Subject = fmt.Sprintf("%s %ss, such as %s", humanize.Comma(int64(len(all))), like.kind, strings.Join(names, ", "))
			if slices.ContainsFunc(all, func(one Problem) bool { return one.What != p.What }) {
				p.What = "The first of them: " + p.What
			}
			summary = append(summary, p)
		}
	}
	return summary
}
