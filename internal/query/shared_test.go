package query

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// countingDatabase answers each statement with its number, and fails the third.
type countingDatabase struct{ statements int }

func (d *countingDatabase) Select(_ context.Context, _ string, _ map[string]string, _ map[string]any, row func([]any) error) error {
	if d.statements++; d.statements == 3 {
		return errors.New("lost")
	}
	return row([]any{d.statements})
}

func TestSurveyIsSharedOnlyWithQuestionsAskedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Engine{Database: &countingDatabase{}}
		ask := func() *job {
			time.Sleep(time.Millisecond)
			defer time.Sleep(time.Millisecond)
			return e.begin(Period{}, time.Now())
		}
		expect := func(j *job, sql string, want int) {
			t.Helper()
			var got int
			if err := j.lookUpShared(t.Context(), sql, func() {}, &got); got != want {
				t.Errorf("%s was answered by statement %d, want %d: %v", sql, got, want, err)
			}
		}
		first, second := ask(), ask()
		expect(first, "a", 1)
		expect(second, "a", 1)
		expect(ask(), "a", 2)
		expect(first, "b", 0)
		expect(second, "b", 4)
	})
}
