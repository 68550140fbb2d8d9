package query

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weirflow/weir/internal/listset"
)

func (j *job) note(format string, args ...any) {
	j.Notes = listset.Add(j.Notes, fmt.Sprintf(format, args...))
}

// maxListed is how many things a note names.
const maxListed = 5

func listed(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// cutToLimit says so if there are more rows than were asked for.
func cutToLimit[T any](j *job, rows []T, limit int64) []T {
	if int64(len(rows)) > limit {
		j.note("Only the first %d rows are listed. Raise the limit to see more.", limit)
		return rows[:limit]
	}
	return rows
}

// portText names an interface in a sentence.
func portText(router, name string, index uint32) string {
	return router + " " + cmp.Or(name, fmt.Sprint("ifIndex ", index))
}
