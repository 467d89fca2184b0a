package archives

import (
	"bytes"
	"context"
	"io"
	"iter"
	"sync"
)

// A bucket holds many small objects, so its latency would limit a serial reader.
// At most prefetchCount objects of up to maxPrefetchBytes are read ahead.
const (
	prefetchCount    = 16
	maxPrefetchBytes = 4 << 20
)

// Prefetch yields objects in order, while it downloads the next few.
func Prefetch(ctx context.Context, objects iter.Seq2[Object, error]) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var window []Object
		for o, err := range objects {
			if err != nil {
				yield(Object{}, err)
				return
			}
			if window = append(window, o.startDownload(ctx)); len(window) < prefetchCount {
				continue
			} else if !yield(window[0], nil) {
				return
			}
			window = append(window[:0], window[1:]...)
		}
		for _, o := range window {
			if !yield(o, nil) {
				return
			}
		}
	}
}

// startDownload returns an Object that reads from memory, or o itself if it is local or large.
func (o Object) startDownload(ctx context.Context) Object {
	if !IsBucket(o.Name) || o.Size > maxPrefetchBytes {
		return o
	}
	download := sync.OnceValues(func() ([]byte, error) {
		body, err := o.open(ctx)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return io.ReadAll(body)
	})
	go download() //nolint:errcheck // the reader gets the same result
	return Object{o.Name, o.Size, func(context.Context) (io.ReadCloser, error) {
		content, err := download()
		return io.NopCloser(bytes.NewReader(content)), err
	}}
}

// Values adapts a list to Prefetch, which then yields no error.
func Values(objects []Object) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for _, o := range objects {
			if !yield(o, nil) {
				return
			}
		}
	}
}
