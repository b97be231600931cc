# Prints how many commands the shell runs to count the primes below 100.
sh -x primes.sh 100 2>&1 | wc -l
