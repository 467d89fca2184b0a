package receiver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

type contextKey struct{}

// FromContext returns the delivery of a request that Middleware let through.
func FromContext(ctx context.Context) (Delivery, bool) {
	d, ok := ctx.Value(contextKey{}).(Delivery)
	return d, ok
}

// Middleware calls next for each genuine delivery until next has answered it
// with a 2xx. next can read the body as usual, or call [FromContext].
//
// Otherwise it answers by itself: 200 to a repeat; 409 to one that next is
// still working on, so that the sender comes back in case next fails; 401 to a
// forged or stale request; 400, 405 or 413 to one that is no delivery; and 503
// if the Store fails.
func (rc *Receiver) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, status, err := rc.read(w, r)
		if err != nil {
			rc.config.Logger.DebugContext(r.Context(), "refused a webhook", "status", status, "reason", err)
			http.Error(w, err.Error(), status)
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), contextKey{}, d))
		r.Body = io.NopCloser(bytes.NewReader(d.Body))
		if d.Key == "" {
			next.ServeHTTP(w, r)
			return
		}
		rc.serveOnce(w, r, d.Key, next)
	})
}

func (rc *Receiver) read(w http.ResponseWriter, r *http.Request) (_ Delivery, status int, _ error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return Delivery{}, http.StatusMethodNotAllowed, errors.New("deliveries are POST requests")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, rc.config.MaxBodyBytes))
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Delivery{}, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes", tooLarge.Limit)
	} else if err != nil {
		return Delivery{}, http.StatusBadRequest, errors.New("the body was cut short")
	}
	d, err := rc.Verify(r.Header, body)
	if errors.Is(err, ErrBody) {
		return d, http.StatusBadRequest, err
	}
	return d, http.StatusUnauthorized, err
}

func (rc *Receiver) serveOnce(w http.ResponseWriter, r *http.Request, key string, next http.Handler) {
	switch state, err := rc.config.Store.Claim(r.Context(), key); {
	case err != nil:
		rc.config.Logger.ErrorContext(r.Context(), "could not check a webhook for repeats", "key", key, "error", err)
		http.Error(w, "cannot check for repeats; try again later", http.StatusServiceUnavailable)
	case state == Claimed:
		rc.serveClaimed(w, r, key, next)
	case state == Handled:
		fmt.Fprintln(w, "already handled")
	default:
		http.Error(w, "this delivery is being handled; try again later", http.StatusConflict)
	}
}

func (rc *Receiver) serveClaimed(w http.ResponseWriter, r *http.Request, key string, next http.Handler) {
	handled := false
	defer func() { // also after a panic, or the key would stay busy
		ctx := context.WithoutCancel(r.Context())
		if err := rc.config.Store.Finish(ctx, key, handled); err != nil {
			rc.config.Logger.ErrorContext(ctx, "could not record a webhook's outcome", "key", key, "handled", handled, "error", err)
		}
	}()
	answer := &statusWriter{ResponseWriter: w}
	next.ServeHTTP(answer, r)
	// A handler that writes nothing means 200, unless its context has ended:
	// then it may have given up, and handling twice beats not at all.
	gaveUp := answer.status == 0 && r.Context().Err() != nil
	if gaveUp {
		answer.WriteHeader(http.StatusServiceUnavailable)
	}
	handled = answer.status < http.StatusMultipleChoices
}

// statusWriter notes the final status, which is 0 until one is sent.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) note(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
}

func (w *statusWriter) WriteHeader(status int) {
	w.note(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(b []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

func (w *statusWriter) Flush() {
	w.note(http.StatusOK)
	_ = http.NewResponseController(w.ResponseWriter).Flush() // http.Flusher has no way to report it
}

// Unwrap is for http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
