package httpapi

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json/jsontext"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/hooklog/hooklog/domain"
)

const (
	// freeBodyBytes is what every request may read without a reservation.
	freeBodyBytes = 32 << 10
	// bodyPoolBytes is the size of each of a bodyBudget's two pools.
	bodyPoolBytes = 32 << 20
)

// bodyBudget bounds the memory of the bodies that are being published.
//
// A body pays for its buffer as its bytes arrive, so a client that announces
// much and sends little holds little. Nobody waits for that pool, since bodies
// that each held a part could wait for one another for ever: when it is empty,
// a body queues for its whole size from the other.
type bodyBudget struct{ arriving, whole *semaphore.Weighted }

func newBodyBudget() bodyBudget {
	return bodyBudget{semaphore.NewWeighted(bodyPoolBytes), semaphore.NewWeighted(bodyPoolBytes)}
}

// bodyReservation is what one request holds of the budget.
type bodyReservation struct {
	budget          bodyBudget
	arriving, whole int64
}

func (s *bodyReservation) release() {
	if s.arriving+s.whole > 0 {
		s.budget.arriving.Release(s.arriving)
		s.budget.whole.Release(s.whole)
	}
}

// grow returns a longer buffer, of at most size bytes, that starts with body.
func (s *bodyReservation) grow(ctx context.Context, body []byte, size int64) ([]byte, error) {
	capacity := min(2*int64(len(body)), size)
	if s.budget.arriving.TryAcquire(capacity - s.arriving) {
		s.arriving = capacity
	} else if err := s.budget.whole.Acquire(ctx, size); err != nil {
		return nil, err
	} else {
		s.budget.arriving.Release(s.arriving)
		s.arriving, s.whole, capacity = 0, size, size
	}
	return append(make([]byte, 0, capacity), body...), nil
}

var errInvalidGzip = domain.InvalidField("Content-Encoding", "is gzip, but the body is not one complete gzip stream within the size limit")

// decodeContent undoes the request's Content-Encoding. It reads at most limit encoded bytes.
func decodeContent(r *http.Request, limit int64) (content io.Reader, isEncoded bool, err error) {
	switch strings.ToLower(r.Header.Get("Content-Encoding")) {
	case "", "identity":
		return r.Body, false, nil
	case "gzip", "x-gzip":
		if content, err = gzip.NewReader(io.LimitReader(r.Body, limit)); err != nil {
			return nil, true, errInvalidGzip
		}
		return content, true, nil
	}
	return nil, false, domain.InvalidField("Content-Encoding", "is not supported; send the body uncompressed or as gzip")
}

// read returns a body of at most limit bytes after decoding.
func (s *bodyReservation) read(r *http.Request, limit int64) (body []byte, err error) {
	size := r.ContentLength
	if size > limit {
		return nil, newTooLargeError(limit)
	}
	content, isEncoded, err := decodeContent(r, limit)
	if err != nil {
		return nil, err
	} else if size < 0 || isEncoded {
		size = limit + 1 // the last byte shows that there are too many
	}
	for body = make([]byte, 0, min(size, freeBodyBytes)); int64(len(body)) < size; {
		if len(body) == cap(body) {
			if body, err = s.grow(r.Context(), body, size); err != nil {
				return nil, err
			}
		}
		n, err := content.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil && isEncoded {
			return nil, errInvalidGzip
		} else if err != nil {
			return nil, domain.NewError(domain.Invalid, "the body broke off or came too slowly; send the request again")
		}
	}
	if int64(len(body)) > limit {
		return nil, newTooLargeError(limit)
	}
	return body, nil
}

// maxBodyTokens fits an event type's schema and example. huma keeps an
// error for every wrong value, which comes to a hundred times the body's size.
const maxBodyTokens = 100_000

// hasTooManyTokens is for the bodies that huma decodes. It leaves other faults to the decoder.
func hasTooManyTokens(body []byte) bool {
	if len(body) <= maxBodyTokens {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for range maxBodyTokens + 1 {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

func newTooLargeError(limit int64) error {
	if limit < domain.MaxRequestBytes {
		return domain.NewError(domain.TooLarge, "an event is at most %d KiB; send a reference to large content instead", domain.MaxEventBytes>>10)
	}
	return domain.NewError(domain.TooLarge, "a request is at most %d MiB; send the events in smaller batches", domain.MaxRequestBytes>>20)
}

// ReadBody calls use with the request's body of at most limit bytes, which counts against the budget until use returns.
func (a *API) ReadBody(r *http.Request, limit int64, use func(body []byte) error) error {
	reservation := bodyReservation{budget: a.bodies}
	defer reservation.release()
	body, err := reservation.read(r, limit)
	if err != nil {
		return err
	}
	return use(body)
}
