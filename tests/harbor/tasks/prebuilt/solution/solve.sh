#!/bin/sh
sort numbers.txt > sorted.txt
