package bounded

import (
	"errors"
	"strings"
	"testing"
)

func TestReadStopsAtTheLimitWhateverTheClaimedSize(t *testing.T) {
	for _, claimed := range []int64{-1, 0, 2, 5} {
		if data, err := Read(strings.NewReader("12345"), claimed, 5); err != nil || string(data) != "12345" {
			t.Errorf("claiming %d: %q, %v", claimed, data, err)
		}
		if data, err := Read(strings.NewReader("123456"), claimed, 5); !errors.Is(err, TooLargeError{5}) || data != nil {
			t.Errorf("claiming %d, and one byte over: %q, %v", claimed, data, err)
		}
	}
}
