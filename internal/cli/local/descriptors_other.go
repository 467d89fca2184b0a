//go:build !linux

package local

func growDescriptorTable() {}
