# The process behind a VM. machines/ID holds its kind, then its command line, a word a line:
#   guest    a QEMU that boots a guest, and is shut down by its power button
#   empty    a QEMU that boots nothing, and so quits when it is asked to shut down
#   process  any other program, for a host that has no QEMU
package Machine;
use strict;
use warnings;
use IO::Socket::UNIX;
use POSIX ();

sub new { my ($class, $folder, $id) = @_; return bless { folder => $folder, id => $id, run => "$folder/run/$id" }, $class }

sub slurp { open my $file, '<', $_[0] or return ''; local $/; return <$file> // '' }

sub definition { my ($self) = @_; return split /\n/, slurp("$self->{folder}/machines/$self->{id}") }

sub write_file { open my $file, '>', $_[0] or die "$!\n"; print $file $_[1] }

# When the process began; empty once all its threads have ended.
sub birth {
    my @stat = split ' ', slurp("/proc/$_[0]/stat") =~ s/.*\) //sr;
    return @stat && ($stat[0] ne 'Z' || $stat[17] > 1) ? $stat[19] : '';
}

# A stale pid file never names another process.
sub pid {
    my ($self) = @_;
    my ($pid, $birth) = slurp("$self->{run}.born") =~ /(\d+) (\d+)/ or return 0;
    return birth($pid) eq $birth ? $pid : 0;
}

sub start {
    my ($self, $config) = @_;
    my ($kind, @command) = $self->definition;
    push @command, '-daemonize', '-pidfile', "$self->{run}.pid", $self->devices($config, $kind) if $kind ne 'process';
    my $child = fork // die "$!\n";
    if (!$child) {
        POSIX::setsid();
        open STDIN, '<', '/dev/null';
        open STDOUT, '>', "$self->{run}.log";
        open STDERR, '>&', \*STDOUT;
        exec @command or POSIX::_exit(1);
    }
    if ($kind ne 'process') {
        waitpid $child, 0;
        die slurp("$self->{run}.log"), "start failed: QEMU exited with code 1\n" if $?;
        $child = 0 + slurp("$self->{run}.pid");
    }
    write_file("$self->{run}.born", "$child " . birth($child));
}

# True once it has ended.
sub shut_down {
    my ($self, $seconds) = @_;
    my ($kind) = $self->definition;
    if ($kind eq 'guest') { $self->ask('system_powerdown') } else { kill TERM => $self->pid || return 1 }
    for (my $end = time + $seconds; $self->pid && time < $end;) { select undef, undef, undef, 0.02 }
    return !$self->pid;
}

sub ask {
    my ($self, $command) = @_;
    my $qmp = IO::Socket::UNIX->new(Peer => "$self->{run}.qmp") or return;
    for ('qmp_capabilities', $command) {
        print $qmp qq({"execute": "$_"}\n);
        while (my $line = <$qmp>) { last if $line =~ /^\{"(?:return|error)"/ }
    }
}

sub volume_path {
    my ($folder, $volume) = @_;
    return $volume =~ m{^/} ? $volume : slurp("$folder/paths/" . $volume =~ tr{/}{_}r);
}

# With Proxmox's ids for sockets, controllers, IOThreads and drives. A volume without a path is left out.
sub devices {
    my ($self, $config, $kind) = @_;
    my @words = ('-chardev', "socket,id=qmp,path=$self->{run}.qmp,server=on,wait=off", '-mon', 'chardev=qmp,mode=control');
    push @words, '-smp', ($config->{sockets} // 1) * ($config->{cores} // 1) if $kind eq 'empty';
    push @words, '-smbios', "type=1,$config->{smbios1}" if $config->{smbios1};
    my ($single, %controllers) = (($config->{scsihw} // '') eq 'virtio-scsi-single');
    for my $name (sort grep { /^(?:scsi|virtio)\d+$/ } keys %$config) {
        my ($bus, $index) = $name =~ /(\D+)(\d+)/;
        my $drive = VmConfig::parse_drive($config->{$name});
        my $path = volume_path($self->{folder}, $drive->{file});
        next if !-e $path;
        my ($cache, $aio) = ($drive->{cache} // 'none', $drive->{aio} // 'io_uring');
        $aio = 'threads' if $aio eq 'io_uring';  # which many containers forbid
        push @words, '-drive', "file=$path,if=none,id=drive-$name,format=raw,cache=$cache,aio=$aio";
        my $thread = $bus eq 'scsi' ? "iothread-virtioscsi$index" : "iothread-$name";
        my $uses = $drive->{iothread} && ($single || $bus eq 'virtio') ? ",iothread=$thread" : '';
        push @words, '-object', "iothread,id=$thread" if $uses;
        my $serial = $drive->{serial} ? ",serial=$drive->{serial}" : '';
        if ($bus eq 'virtio') {
            push @words, '-device', sprintf "virtio-blk-pci,drive=drive-$name,id=$name,addr=0x%x$uses$serial", 10 + $index;
            next;
        }
        my $controller = $single ? "virtioscsi$index" : 'scsihw0';
        push @words, '-device', "virtio-scsi-pci,id=$controller$uses" if !$controllers{$controller}++;
        push @words, '-device', "scsi-hd,bus=$controller.0,channel=0,scsi-id=0,lun=$index,drive=drive-$name,id=$name$serial";
    }
    return @words;
}

1;
