package ingest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hooklog/hooklog/domain"
)

// Item is one event of a batch or a file, not yet parsed.
type Item struct {
	Raw []byte
	// Number is its position among the items, and Line the line it starts on. Both count from 1.
	Number, Line int
}

// Blame makes a *domain.Error name the item, and its line if that is set. Other
// errors pass unchanged.
func (it Item) Blame(err error) error {
	cause, ok := errors.AsType[*domain.Error](err)
	if !ok {
		return err
	}
	position := fmt.Sprintf("item %d", it.Number)
	if it.Line > 0 {
		position += fmt.Sprintf(", line %d", it.Line)
	}
	field := fmt.Sprintf("events[%d]", it.Number-1)
	if cause.Field != "" {
		field += "." + cause.Field
	}
	return &domain.Error{Code: cause.Code, Field: field, Detail: cause.Detail + " (" + position + ")"}
}

// ParseBatch reads a JSON array of events, or events one after another as in
// NDJSON. One bad item rejects them all.
func (s *Scrubber) ParseBatch(b []byte) (drafts []Draft, err error) {
	err = s.ParseEach(b, func(draft Draft, err error) error {
		drafts = append(drafts, draft)
		return err
	})
	if err != nil {
		return nil, err
	}
	return drafts, nil
}

// ParseEach calls visit with the result of parsing each item of a batch. It
// stops at an error of the batch as a whole, or at one that visit returns.
func (s *Scrubber) ParseEach(b []byte, visit func(Draft, error) error) error {
	if len(b) > domain.MaxRequestBytes {
		return domain.NewError(domain.TooLarge, "the batch is larger than %d MiB; split it", domain.MaxRequestBytes>>20)
	}
	if err := checkNotUTF16(b); err != nil {
		return err
	}
	f := framer{maxItemBytes: domain.MaxRequestBytes + 1} // Parse rejects a large item by itself
	for {
		advance, raw, err := f.split(b, true)
		switch {
		case err != nil:
			return err
		case raw == nil && f.item.Number == 0:
			return domain.NewError(domain.Invalid, "the batch is empty; send 1 to %d events as a JSON array or NDJSON", domain.MaxBatchEvents)
		case raw == nil:
			return nil
		case f.item.Number > domain.MaxBatchEvents:
			return domain.NewError(domain.TooLarge, "the batch has more than %d events; split it", domain.MaxBatchEvents)
		}
		if err := visit(s.Parse(raw)); err != nil {
			return f.item.Blame(err)
		}
		b = b[advance:]
	}
}

// Split yields the items of a stream in ParseBatch's formats, each as soon as
// it is complete, holding one at a time: Raw is valid until the next. It also
// reads UTF-16, which Windows PowerShell writes. An error ends the sequence,
// but a malformed item need not be one: that is for Parse to find.
func Split(r io.Reader) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		f := framer{maxItemBytes: MaxItemBytes}
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, 2*MaxItemBytes)
		scanner.Split(f.split)
		for scanner.Scan() {
			item := f.item
			item.Raw = scanner.Bytes()
			if !yield(item, nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(Item{}, err)
		}
	}
}
