"""Runs OpenEvolve's and ShinkaEvolve's task folders, without those packages."""
