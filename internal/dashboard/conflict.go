package dashboard

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// The hidden fields of a form that edits a resource.
const (
	etagField = "etag"
	// originalField holds the form's values as they were first rendered, URL-encoded.
	originalField = "original"
)

// markOriginal records that the form's values are those of the resource at etag.
func (f *form) markOriginal(etag string) {
	f.Set(originalField, f.Encode())
	f.Set(etagField, etag)
}

// rebase resolves a submitted form's edit conflict for the user to review. The
// fields that they left alone take the values of current, and their input stays.
// It returns the error to show, which names what was changed elsewhere.
func (f *form) rebase(current *form) error {
	original, _ := url.ParseQuery(f.Get(originalField)) // if it is damaged, every field counts as edited
	normalize := func(values []string) string {
		return strings.TrimSpace(unixLines(strings.Join(slices.Sorted(slices.Values(values)), "\n")))
	}
	names := maps.Clone(current.Values)
	maps.Copy(names, original)
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if name == etagField || name == originalField {
			f.Values[name] = current.Values[name]
		} else if before := normalize(original[name]); before != normalize(current.Values[name]) {
			if changed = append(changed, getFieldLabel(name)); before == normalize(f.Values[name]) {
				f.Values[name] = current.Values[name]
			}
		}
	}
	fields := ""
	if len(changed) > 0 {
		fields = " (" + strings.Join(changed, ", ") + ")"
	}
	return domain.NewError(domain.PreconditionFailed, "nothing was saved, because this was changed elsewhere while you were editing%s. "+
		"The form now has those changes, and yours on top of them. Review it and save again", fields)
}

// HasConflict reports whether the form was rejected because its resource had changed.
func (f *form) HasConflict() bool {
	return f.Problem != nil && f.Problem.Code == domain.PreconditionFailed
}
