#!/usr/bin/perl
# Stands in for qm, pvesh, pvesm, pvecm and pveversion, by the name that it is called by. It follows the source of
# qemu-server 9 in output, pending changes, locks and exit codes, and needs only perl-base, as the lab guest has no more.
# tests/support/proxmox.py sets up the folder that it works in.
use strict;
use warnings;
use Cwd 'abs_path';
use Fcntl ':flock';

our $folder;
BEGIN { $folder = abs_path($0) =~ s{/lib/[^/]+$}{}r; unshift @INC, "$folder/lib" }
use Machine;
use VmConfig;

my $program = $0 =~ s{.*/}{}r;
open my $log, '>>', "$folder/calls" or die "$!\n";
print $log "$program @ARGV\n";
close $log;

# faults/NAME makes something go wrong as many times as the number in it says.
sub fault {
    my $path = "$folder/faults/$_[0]";
    my $left = Machine::slurp($path) or return 0;
    Machine::write_file($path, $left - 1);
    return 1;
}

sub answer {
    my ($name, $missing) = @_;
    return Machine::slurp("$folder/answers/" . $name =~ tr{/}{_}r) || die "$missing\n";
}

sub run_hook {
    my ($config, $phase) = @_;
    my $hook = $config->{current}{hookscript} or return;
    return if !system Machine::volume_path($folder, $hook), $config->{id}, $phase;
    warn "hookscript error for $config->{id} on $phase\n";
}

sub qm {
    my ($command, $id, @options) = @_;
    if ($command eq 'guest') {
        print answer("agent/$options[0]", 'No QEMU guest agent configured');
        return;
    }
    my $changes = $command =~ /^(?:set|start|shutdown)$/;
    open my $lock, '>>', "$folder/run/$id.lock" or die "$!\n";
    if ($changes) {
        local $SIG{ALRM} = sub { die "can't lock file '/var/lock/qemu-server/lock-$id.conf' - got timeout\n" };
        alarm 10;
        flock $lock, LOCK_EX;
        alarm 0;
    }
    my ($config, $machine) = (VmConfig->load($folder, $id), Machine->new($folder, $id));
    my ($current, $running) = ($config->{current}, $machine->pid);
    my $locked = $changes && ($current->{lock} || (fault('backup') && 'backup'));
    die "VM is locked ($locked)\n" if $locked;
    my $paused = $running && -e "$folder/faults/paused";

    if ($command eq 'status') {
        print 'status: ', ($paused ? 'paused' : $running ? 'running' : 'stopped'), "\n";
    } elsif ($command eq 'config') {
        print VmConfig::lines("@options" eq '--current' ? $current : $config->with_pending);
    } elsif ($command eq 'pending') {
        for my $key (sort keys %{ { %$current, %{ $config->{pending} } } }) {
            print $config->{deleted}{$key} ? 'del' : 'cur', " $key: $current->{$key}\n" if exists $current->{$key};
            print "new $key: $config->{pending}{$key}\n" if exists $config->{pending}{$key};
        }
    } elsif ($command eq 'set') {
        print "update VM $id: ", "@options" =~ s/(^| )--/$1-/gr, "\n";
        while (my ($option, $value) = splice @options, 0, 2) {
            $option =~ s/^--?// && defined $value or die "400 too many arguments\n";
            if ($option eq 'delete') { $config->remove($_, $running) for split /,/, $value }
            elsif ($option eq 'revert') { $config->revert($_) for split /,/, $value }
            else { $config->set($option, $value, $running) }
        }
        $running ? $config->save : $config->apply_pending;
    } elsif ($command eq 'start') {
        die "VM $id already running\n" if $running;
        $config->apply_pending if %{ $config->{pending} } || %{ $config->{deleted} };
        if (fault('hold-start')) {
            Machine::write_file("$folder/held", getpgrp);
            select undef, undef, undef, 0.02 while -e "$folder/held";
        }
        my $refused = Machine::slurp("$folder/answers/refused_option");
        my $is_refused = $refused && grep { /\Q$refused/ } values %{ $config->{current} };
        die "start failed: QEMU exited with code 1\n" if $is_refused || fault('start');
        $machine->start($config->{current});
        run_hook($config, 'post-start');
    } elsif ($command eq 'shutdown') {
        my ($seconds) = "@options" =~ /^(?:--timeout (\d+))?$/ or die "the stand-in cuts no power: @options\n";
        die "VM is paused - cannot shutdown\n" if $paused;
        return if !$running;
        # Through the agent, the end of the time is only logged.
        my $by_agent = ($current->{agent} // '') =~ /^(?:enabled=)?1/ && -e "$folder/answers/agent_$id";
        my $late = $by_agent ? "VM quit/powerdown failed\n" : "VM quit/powerdown failed - got timeout\n";
        die $late if fault('deaf') || !$machine->shut_down($seconds // 60);
        $config->apply_pending if %{ $config->{pending} } || %{ $config->{deleted} };
    } else {
        die "the stand-in has no 'qm $command'\n";
    }
}

sub vm_entry {
    my ($id) = @_;
    my ($config, $pid) = (VmConfig->load($folder, $id)->{current}, Machine->new($folder, $id)->pid);
    my $state = $pid ? qq("pid":$pid,"status":"running") : '"status":"stopped"';
    my ($name, $template) = ($config->{name} // "VM $id", $config->{template} ? '"template":1,' : '');
    return qq({"name":"$name",$state,$template"vmid":$id});
}

sub pvesh {
    my ($method, $path, @options) = @_;
    die "the stand-in only answers 'pvesh get PATH --output-format json'\n" if "$method @options" ne 'get --output-format json';
    die "ipcc_send_rec[1] failed: Connection refused\n" if fault('api');
    if ($path eq '/nodes/localhost/qemu') {
        opendir my $configs, "$folder/qemu-server" or die "$!\n";
        print '[', join(',', map { /^(\d+)\.conf$/ ? vm_entry($1) : () } readdir $configs), "]\n";
    } elsif ($path =~ m{^/nodes/localhost/qemu/(\d+)/config$}) {
        my $config = VmConfig->load($folder, $1)->with_pending;
        print '{', join(',', map { qq("$_":) . $config->{$_} =~ s/^(?![1-9]\d*$)(.*)/"$1"/r } sort keys %$config), "}\n";
    } else {
        my $late = $path eq '/nodes/localhost/storage' && fault('storage');
        print answer($path, "No 'get' handler defined for '$path'") =~ s/"active": 1/$late ? '"active": 0' : $&/ger, "\n";
    }
}

my %programs = (
    qm => \&qm,
    pvesh => \&pvesh,
    pvesm => sub { print Machine::volume_path($folder, $_[1]) || die("no such volume '$_[1]'\n"), "\n" },
    pvecm => sub { print answer('pvecm', "Error: Corosync config '/etc/pve/corosync.conf' does not exist") },
    pveversion => sub { print @_ ? answer('versions', 'none') : "pve-manager/stand-in (running kernel: unknown)\n" },
);
eval { $programs{$program}->(@ARGV); 1 } or do { print STDERR $@; exit 255 };
