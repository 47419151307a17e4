"""Turns bone-free angiograms into labels, trees and measurements."""
