package checkpoint

import "context"

// RestoresFrom returns the offset of the first flow record that Restore would
// read for a position. Those before it can be deleted at no cost to a worker.
func (l *Log) RestoresFrom(ctx context.Context, at Position) (int64, error) {
	found, err := l.find(ctx, at)
	if err != nil || found == nil {
		return 0, err
	}
	return found.Offset, nil
}
